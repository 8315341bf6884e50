"""The daemon: the process that listens, and the services that run in it.

`daemon.py` starts each *service*, an async context manager that is given the `Runtime`. `listener.py` accepts the
proxy's clients, and passes each to the *fast path* (TLS that stays encrypted) or to mitmproxy and the addons.
Nothing here decides: every service asks the `EgressGate` of `egress`.
"""
