"""Noticing changes of policy, settings and secrets, whoever makes them, and writing them to the log.

No command reports what it changed. `contents` says what each file holds, and `journal` compares that with what it held
before: around each command, and in the daemon's `watcher` for all that no command did.
"""
