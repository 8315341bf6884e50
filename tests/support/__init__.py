"""Real parts for tests: the installed programs, origins and a resolver, all on loopback."""
