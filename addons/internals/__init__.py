"""Every use of mitmproxy's private parts: its layers, its connection handler and our patches to it."""
