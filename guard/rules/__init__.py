"""Matching the calls that the shell analysis found against command rules. `judge` is the way in.

`grammar` splits a call's arguments into words and options, and `matching` compares those with a rule. A rule may also
ask for a *finding*, which is a fact that the words alone do not show (`findings`, `terraform_plan`), or for a
*context*, which is the account or cluster in use (`context`). `sql` turns a database client's input into calls that
rules can match. The shipped rules are data, in `config/commands/`.
"""
