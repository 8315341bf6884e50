"""`sbx run`: a command in namespaces whose only way out is the daemon.

The *launcher* is the `sbx run` process, which stays outside. It first works out a *plan* (`planning`), whose *layout*
says which of the host's files are seen: system folders, toolchains, and the *workspaces* that the user named. Then
`linux/launch.py` builds the sandbox, `attachment` hands its listening sockets to the daemon, and `supervisor` passes on
signals and keys until the command ends.
"""
