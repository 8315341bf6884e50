"""Works out which programs a shell text could start, without running any of it.

Text goes through `words` and `lexer` to `parser`, which gives the tree of `syntax`. `walker` follows that tree with
what is known of the variables (`scope`, `expand`) and files (`disk`). It hands each simple command to `launcher`, which
sees through builtins, wrappers, shells and scripts, and reports every program as a `Call`. Nothing here knows a rule.
"""
