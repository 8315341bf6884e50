"""Finding, starting and calling the daemon from another process.

The daemon holds a lock while it runs and publishes its pid and listeners (`info`). Commands reach it through a Unix
socket (`control_client`). `last_start` keeps its options for a restart after a crash.
`outbound` and `own_listeners` keep requests from being sent back into the daemon itself.
"""
