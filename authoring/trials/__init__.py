"""Trying policy files before they are in force: on their own examples, and on the decisions in the log."""
