"""A file whose time is that of the last change to command rules, which sandboxes' shims can see.

They pass calls by a table that is renewed twice a second. With this they stop trusting it at once, so that a new rule
holds as soon as the command that added it returns. It holds nothing, and a sandbox cannot write to it.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from . import files, paths


def _path() -> str:
    return paths.state_path("run", "rules-changed")


def marker() -> str:
    """The file's path. It is made if need be."""
    files.make_private(os.path.dirname(_path()))
    with suppress(FileExistsError):
        os.close(os.open(_path(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    return _path()


def announce() -> None:
    """Call this once a change is on the disk."""
    # The kernel's own time for files lags behind the clock that a table's time is taken from.
    now = time.time_ns()
    # Without the file, no sandbox has been started.
    with suppress(FileNotFoundError):
        os.utime(_path(), ns=(now, now))
