"""A file's content, kept in memory until the file changes."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ..policy.errors import SbxError
from . import files

T = TypeVar("T")

# File times are coarse, so a file that changed this recently may change again and keep its stamp.
_SETTLING_NS = 50_000_000
_UNREAD = (0, 0, 0, 0)


class Watched(Generic[T]):
    """`current` costs one `stat`. A file that stops loading keeps its last good value; with none, that raises."""

    def __init__(self, path: str, load: Callable[[], T]) -> None:
        self._path, self._load = path, load
        self._stamp: files.Stamp = _UNREAD
        self._good: T | None = None
        self.problem: SbxError | None = None

    def current(self) -> T:
        stamp = files.stamp(self._path)
        if stamp != self._stamp:
            try:
                self._good, self.problem = self._load(), None
            except SbxError as error:
                self.problem = error
            self._stamp = _UNREAD if stamp and abs(time.time_ns() - stamp[3]) < _SETTLING_NS else stamp
        if self._good is None:
            assert self.problem
            raise self.problem.with_traceback(None)
        return self._good
