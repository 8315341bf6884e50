"""API families: telling which operation an HTTP request is, and holding it to the command rules. No mitmproxy."""
