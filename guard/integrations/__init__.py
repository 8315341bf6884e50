"""The ways in which the guard gets between an agent and its commands: hooks and shims."""
