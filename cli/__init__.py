"""The `sbx` command line.

A command reads its options, calls the layers below, and prints: results on stdout, notes and errors on stderr. It
decides nothing itself. `tree` lists every command with its module, `options` and `output` are what commands share, and
`docker_flags` has the flags that exist for those who come from Docker's sbx.
"""
