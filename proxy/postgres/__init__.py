"""Postgres through the proxy's own port: the daemon logs in for a sandbox, and holds each statement to the rules.

`server` takes a client from its first byte to its session, `login` opens the connection to the real server, and
`session` carries the messages. This package is imported when the first such client comes.
"""
