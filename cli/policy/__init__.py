"""The `sbx policy` commands, which edit the rules, try them, and read the log.

A rule's resources are what it covers: hosts, paths or a command's words. Its scope is all sandboxes, or the one that
`--sandbox` names.
"""
