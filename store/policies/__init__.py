"""Policy files: reading (`parse`), writing (`render`) and changing them in place (`edit`).

A *preset* is a shipped starting point for the local policy. A *pack* is the shipped command rules of one family of
programs. A *profile* is a name that policies apply to, and that a sandbox may be created with.
"""
