"""The connection core: identify the client, judge, resolve, dial, limit and log.

An `Attempt` is one connection or request from a `Caller` (a sandbox) to a target. The `EgressGate` takes it through
those steps, and raises `Refused` or `Unreachable` to end it. The fast path, the DNS server and the mitmproxy addons
all use this package, so it may not import mitmproxy.
"""
