"""The command guard: shell analysis, shims and agent hooks."""
