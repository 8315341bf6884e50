"""Filling the guard's caches ahead of time, for a sandbox, where the package is read-only.

Some installers compile no bytecode. A guard that had never run on the host would then compile itself for every command.
"""

from __future__ import annotations

import os
import sys

from ..store.policies.packs import all_packs, shipped_table
from .rules import hints


def fill_caches() -> None:
    import compileall

    folder = os.path.dirname(os.path.abspath(__file__))
    if not sys.dont_write_bytecode and os.access(folder, os.W_OK):
        compileall.compile_dir(folder, quiet=2)
        all_packs()
        hints.indexes()
        for name in ("programs", "wrappers", "bookkeeping"):
            shipped_table(f"shell/{name}")
