"""Matching the commands that the shell analysis found against command rules."""
