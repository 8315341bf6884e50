"""Files that are parsed once for each change: a single file, or all the files of a folder."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from ..policy.errors import SbxError
from ..policy.model import Policy
from . import files
from .toml_reader import FileError

T = TypeVar("T")

Stamps = dict[str, files.Stamp]

# An editor's save leaves a file missing or empty for a moment, and may then fill it in several writes.
_GAP_SECONDS = 0.25
_WRITING_SECONDS = 0.02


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


class Folder(Generic[T]):
    """A file that stops loading keeps its last good value."""

    def __init__(self, folder: str, suffix: str, load: Callable[[str], T]) -> None:
        self._folder, self._suffix, self._load = folder, suffix, load
        self._folder_stamp: files.Stamp = None
        self._stamps: Stamps = {}
        self.good: dict[str, T] = {}
        self.problems: dict[str, SbxError] = {}

    def refresh(self) -> bool:
        """Read what changed, and say whether anything did. Files that are only ever renamed in cost one `stat`."""
        folder_stamp = files.stamp(self._folder)
        return folder_stamp != self._folder_stamp and self._take(folder_stamp, self._look(folder_stamp))

    def values(self) -> list[T]:
        return [self.good[path] for path in sorted(self.good)]

    def _look(self, folder_stamp: files.Stamp) -> Stamps:
        names = self._stamps if folder_stamp == self._folder_stamp else files.listing(self._folder, self._suffix)
        return {path: stamp for path in names if (stamp := _stamp_or_link(path))}

    def _changed(self, stamps: Stamps) -> list[str]:
        return [path for path in stamps.keys() | self._stamps.keys() if stamps.get(path) != self._stamps.get(path)]

    def _take(self, folder_stamp: files.Stamp, stamps: Stamps) -> bool:
        changed = self._changed(stamps)
        for path in changed:
            self.problems.pop(path, None)
            try:
                self.good[path] = self._read(path)
            except SbxError as error:
                if os.path.lexists(path):
                    self.problems[path] = error
                else:
                    self.good.pop(path, None)
        self._folder_stamp, self._stamps = files.settled(folder_stamp), stamps
        return bool(changed)

    def _read(self, path: str) -> T:
        return self._load(path)


class EditedPolicies(Folder[Policy]):
    """Policy files that people edit in place. A deny holds throughout a save, however the editor goes about it."""

    def refresh(self) -> bool:
        began = time.monotonic()
        while True:
            folder_stamp = files.stamp(self._folder)
            stamps = self._look(folder_stamp)
            if stamps == self._stamps and folder_stamp == self._folder_stamp:
                return False
            saving = any(_may_be_half_saved(stamps.get(path), folder_stamp) for path in self._changed(stamps))
            if not saving or time.monotonic() > began + _GAP_SECONDS:
                before = dict(self.good), dict(self.problems), self._stamps
                changed = self._take(folder_stamp, stamps)
                # A save that began between the look and the reading has spoilt the reading.
                if time.monotonic() > began + 2 * _GAP_SECONDS or self._look(None) == stamps:
                    return changed
                self.good, self.problems, self._stamps = before
                self._folder_stamp = None
            time.sleep(_WRITING_SECONDS / 4)

    def _read(self, path: str) -> Policy:
        policy = self._load(path)
        if (before := self.good.get(path)) and _is_empty(files.stamp(path)):
            # It may be waiting for a slow download, or have been emptied on purpose.
            self.good[path] = before._replace(
                network=tuple(rule for rule in before.network if rule.decision == "deny"),
                filesystem=tuple(rule for rule in before.filesystem if rule.decision == "deny"),
                commands=tuple(rule for rule in before.commands if rule.action != "allow"),
            )
            raise FileError(path, 0, "is empty, so its allows are gone but its denies stay", "fill it or delete it")
        return policy


def _stamp_or_link(path: str) -> files.Stamp:
    """A link that leads nowhere has a stamp too, so that it is reported as a file that cannot be read."""
    with suppress(OSError):
        if stamp := files.stamp(path):
            return stamp
    return (-1, -1, 0, 0) if os.path.lexists(path) else None


def _is_empty(stamp: files.Stamp) -> bool:
    return stamp is None or stamp[1] == 0


def _may_be_half_saved(stamp: files.Stamp, folder_stamp: files.Stamp) -> bool:
    return files.age(stamp or folder_stamp) < (_GAP_SECONDS if _is_empty(stamp) else _WRITING_SECONDS)
