"""Making policy for people: from kits, from the machine's package registries, and from the log."""
