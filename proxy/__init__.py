"""The daemon: listeners, the fast path, DNS and sandbox launch."""
