"""Works out which programs a shell text could start, without running any of it. Nothing here knows a rule.

Text goes through `words` and `lexer` to `parser`, which gives the tree of `syntax`. `walker` follows that tree in a
simulated shell (`process`), with what is known of its variables (`scope`, `expand`) and files (`disk`). It hands each
simple command to `analyser`, the way in, which sees through builtins, wrappers, shells and scripts, and reports every
program as a `call.Call`.

The terms used here:

- *Unknown*: a stretch of text that only running the command would tell. `values` has the markers for it.
- *Expansion*: one of the values that a variable, a word or a command may have. Each is judged.
- *Follow*: to analyse code as if it ran.
- *Lenient*: of a script that was already on the disk. It may run unknown commands, which the agent's own text may not.
- *Guess*: a call that may not be real, such as `terraform destroy` among an unlisted program's arguments.
"""
