"""Where shims are kept, how one is recognised, and the command with which shims and hooks start the guard."""

from __future__ import annotations

import errno
import os

from ...store import paths
from ...system.os_errors import ignoring

SHIM_FOLDER = "~/.safebox/bin"
SHIM_START = b"#!/bin/sh\n# A safebox shim."
# The shell variable that a shim's table sets for a call that no rule could match.
UNMATCHED = "_safebox_unmatched"
# The shell variable that holds the path of a host shim's table, until that table has found itself current.
STALE_TABLE = "_safebox_stale_table"
# The tools that this process has already become, so that another tool's shim cannot send it round in a circle.
PASSED = "SAFEBOX_PASSED"


def is_shim(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    # A shim is a script, which cannot run unless it can be read.
    with ignoring(errno.EACCES, errno.EPERM, errno.ENOENT, errno.EIO, errno.EINVAL), open(path, "rb") as file:
        return file.read(len(SHIM_START)) == SHIM_START
    return False


def host_tables_folder() -> str:
    return paths.state_path("shim-tables")


def launch_words() -> list[str]:
    """A command that starts `safebox` whatever PATH, PYTHONPATH and the current folder hold."""
    import sys

    import tree_sitter

    start = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "start.py")
    libraries = os.path.dirname(os.path.dirname(os.path.abspath(tree_sitter.__file__)))
    return [sys.executable, "-I", "-S", start, libraries]
