"""The DNS server that sandboxes use, which answers for allowed names only."""
