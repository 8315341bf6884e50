"""ssh in a sandbox: the user's known hosts and host aliases and, on request, a filtered view of their ssh agent.

No private key ever enters the sandbox. `agent_server` listens for its requests, `agent_filter` decides each, and
`logins` says whether the server that a login is for may be reached.
"""
