"""Names, addresses and HTTP rules: what a host pattern means, and which rule decides a connection or a request."""
