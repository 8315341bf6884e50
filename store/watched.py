"""A file's content, kept in memory until the file changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from ..policy.errors import SbxError
from . import files

T = TypeVar("T")


class Watched(Generic[T]):
    """`current` costs one `stat`. A file that stops loading keeps its last good value; with none, that raises."""

    def __init__(self, path: str, load: Callable[[], T]) -> None:
        self._path, self._load = path, load
        self._stamp: files.Stamp = files.UNREAD
        self._good: T | None = None
        self.problem: SbxError | None = None

    def current(self) -> T:
        stamp = files.stamp(self._path)
        if stamp != self._stamp:
            try:
                self._good, self.problem = self._load(), None
            except SbxError as error:
                self.problem = error
            self._stamp = files.settled(stamp)
        if self._good is None:
            assert self.problem
            raise self.problem.with_traceback(None)
        return self._good
