"""Helpers for the host's operating system. Nothing here knows of policies, sandboxes or the state folder."""
