"""Patterns, rules and precedence. Pure: nothing here reads a file, a socket or the clock."""
