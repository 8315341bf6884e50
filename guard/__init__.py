"""The command guard, `safebox`: it decides whether a shell command may run, without running any of it.

A command arrives from a hook or a shim (`integrations`) or from the command line (`cli`), and goes to `admission`.
There `shell` works out which programs it could start, and `rules` holds each against the policy. The policy and the log
are reached through `policy_client`: on the disk, or at the daemon from inside a sandbox.

A new process starts for every command, so modules that only some commands need are imported late, and the `__init__.py`
files hold no code.
"""
