"""Every use of the private parts of mitmproxy, h11 and h2. Review this folder when upgrading any of them.

mitmproxy's core is a stack of *layers*, which take events and yield commands, and a *connection handler*, which does
their I/O. Ours are `RootLayer`, `TunnelLayer` and `PolicedHttpLayer`, and the handler in `host.py`. The *patches*,
which replace a name for the whole process, are in `http1_patches.py`, `h2_pacing.py` and `event_loop.py`.

`compatibility.py` lists all that they lean on, and stops the proxy from starting if any of it has changed.
"""
