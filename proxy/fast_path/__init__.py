"""The fast path: tunnels that need no decryption are judged here and relayed without mitmproxy.

`handler.py` reads the CONNECT and the ClientHello, and has them judged. `relay.py` then passes both sockets to
`relay_process.py`, a process of its own that moves the bytes. It needs Linux; elsewhere mitmproxy carries all traffic.
"""
