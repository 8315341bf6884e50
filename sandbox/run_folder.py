"""A folder in the state for the files that one run needs on the host, which goes when the run ends or is killed."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..store import files, paths
from ..system import real_paths
from . import janitor
from .protection import placeholders


class RunFolder:
    """The folder of one run. It is made on first use, so a run that needs none pays nothing.

    The run holds its folder's lock. So one that is not locked was left by a crash, and the next run clears it away.
    """

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._path = ""

    def make(self, purpose: str) -> str:
        """A new, empty folder."""
        return tempfile.mkdtemp(prefix=f"{purpose}-", dir=self._own())

    @contextmanager
    def placeholders(self) -> Iterator[placeholders.Placeholders]:
        """Make placeholders, while no other run can take away those that this one will share."""
        own = self._own()
        with files.locked(_all_runs()):
            yield placeholders.Placeholders(own, _other_runs(own))

    def _own(self) -> str:
        if not self._path:
            with files.locked(_all_runs()):
                _clear_ended_runs(None)
                self._path = tempfile.mkdtemp(dir=_all_runs())
                lock = os.open(self._path, os.O_RDONLY)
                fcntl.flock(lock, fcntl.LOCK_EX)
            self._stack.callback(os.close, lock)
            self._stack.enter_context(janitor.afterwards(self._clear))
        return self._path

    def _clear(self) -> None:
        with files.locked(_all_runs()):
            _clear_ended_runs(self._path)


def _all_runs() -> str:
    return os.path.realpath(paths.state_path("run-files"))


def _other_runs(own: str | None) -> list[str]:
    return [entry.path for entry in real_paths.children(_all_runs()) if entry.path != own]


def _clear_ended_runs(ending: str | None) -> None:
    running = list(filter(_is_locked, _other_runs(ending)))
    for folder in _other_runs(None):
        if folder not in running:
            placeholders.take_away(folder, running)
            _remove(folder)


def _is_locked(folder: str) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _remove(folder: str) -> None:
    """The sandbox may have closed a folder that it could write, which must be opened before it can be emptied."""
    for parent, inner, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in inner):
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, 0o700)
    shutil.rmtree(folder)
