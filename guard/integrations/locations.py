"""Where shims are kept, how one is recognised, and the command with which shims and hooks start the guard."""

from __future__ import annotations

import os

SHIM_FOLDER = "~/.safebox/bin"
SHIM_START = b"#!/bin/sh\n# A safebox shim."


def is_shim(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(len(SHIM_START)) == SHIM_START
    except (PermissionError, FileNotFoundError):
        # A shim is a script, which cannot run unless it can be read.
        return False


def launch_words() -> list[str]:
    """A command that starts `safebox` whatever PATH, PYTHONPATH and the current folder hold."""
    import sys

    import tree_sitter

    start = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "start.py")
    libraries = os.path.dirname(os.path.dirname(os.path.abspath(tree_sitter.__file__)))
    return [sys.executable, "-I", "-S", start, libraries]
