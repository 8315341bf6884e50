"""The fast path: tunnels that need no decryption are judged here and relayed without mitmproxy."""
