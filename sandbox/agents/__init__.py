"""An *agent run*: `sbx run` of a program that has a record in `config/agents/`.

`start.py` is the way in. It gives the agent its command line and variables, and fills its home with `copies` of the
user's files, its `settings`, a `note` on where it is, and the guard's `hooks`. `login` shares one login among the
agent's sandboxes. No code here tests an agent's name: all that differs is in the `record`.
"""
