"""Keeping git from waiting for ever on a named pipe that stands in a `.gitignore`'s place."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ...system.os_errors import ignoring
from ...system.real_paths import NO_PLAIN_FILE

_OPENED_BY_GIT = (".gitignore", ".gitattributes")
_PATIENCE_SECONDS = 1.5
_POLL_SECONDS = 0.05


@contextmanager
def releasing_pipes(folder: str) -> Iterator[None]:
    """If the block takes long, look for such pipes in a folder, and have git find them empty."""
    ended = threading.Event()
    threading.Thread(target=_release, args=(folder, ended), daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _release(top: str, ended: threading.Event) -> None:
    if ended.wait(_PATIENCE_SECONDS):
        return
    paths = []
    for folder, _, names in os.walk(top):
        if ended.is_set():
            return
        paths += [f"{folder}/{name}" for name in _OPENED_BY_GIT if name in names]
    while not ended.wait(_POLL_SECONDS):
        for path in paths:
            # The open fails unless git is waiting at the other end.
            with ignoring(*NO_PLAIN_FILE):
                if stat.S_ISFIFO(os.lstat(path).st_mode):
                    os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW))
