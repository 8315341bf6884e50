"""The mitmproxy addons, which judge, change and log the traffic that has to be read.

An addon is a class whose methods are named for mitmproxy's hooks, and `chain.py` lists them in order. A `Session` is
one client connection, and an `Exchange` one request on it. Decisions are not made here: the addons ask `egress`.

This is the only package that imports mitmproxy, and outside `internals/` it uses only the documented API.
"""
