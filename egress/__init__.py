"""The connection core: identify the client, judge, resolve, dial, limit and log. No mitmproxy."""
