"""Files that are parsed once for each change: a single file, or all the files of a folder."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ..policy.errors import SbxError
from ..policy.model import Policy
from . import files
from .state_files import NewerVersionError
from .toml_reader import FileError, PassingFileError

T = TypeVar("T")

Stamps = dict[str, files.Stamp]

# An editor's save leaves a file missing or empty for a moment, and may then fill it in several writes.
_GAP_SECONDS = 0.25
_WRITING_SECONDS = 0.02
_RETRY_SECONDS = 5


class StillLoading(Exception):
    """Raised by a `load` that has no answer yet, and should be called again."""


class Watched(Generic[T]):
    """The parsed content of one file, which `current` keeps up to date for the cost of one `stat`.

    A file that stops loading keeps its last good value, and `problem` says why. With no such value, or once a newer
    release has written the file, `current` raises. If `load` `reads_others`, a failure may be mended in another file,
    so it is tried again at each call.
    """

    def __init__(self, path: str, load: Callable[[], T], *, reads_others: bool = False) -> None:
        self._path, self._load, self._reads_others = path, load, reads_others
        self._stamp: files.Stamp = files.UNREAD
        self._good: T | None = None
        self.problem: SbxError | None = None

    def current(self) -> T:
        stamp = files.stamp(self._path)
        if stamp != self._stamp or (self.problem and self._reads_others):
            self._reload(stamp)
        if self._good is None:
            assert self.problem
            raise self.problem.with_traceback(None)
        return self._good

    def _reload(self, stamp: files.Stamp) -> None:
        try:
            # `load` may give defaults for a missing file, and must not be asked about one that is only out of reach.
            files.status(self._path)
        except FileError as error:
            self.problem, self._stamp = error, files.UNREAD
            return
        try:
            self._good, self.problem = self._load(), None
        except NewerVersionError as error:
            self._good, self.problem = None, error
        except SbxError as error:
            self.problem = error
        self._stamp = files.settled(stamp)


class Folder(Generic[T]):
    """The parsed content of each file in a folder, by path: `good` for those that loaded, `problems` for the others.

    A file that stops loading is in both, with its last good value, unless a newer release wrote it. A folder that
    cannot be listed is a problem under its own path. So a path that is only in `problems` means unknown content.

    While a file is `loading`, it stays as it was in both.
    """

    def __init__(self, folder: str, suffix: str, load: Callable[[str], T]) -> None:
        self._folder, self._suffix, self._load = folder, suffix, load
        self._folder_stamp: files.Stamp = files.UNREAD
        self._stamps: Stamps = {}
        self.good: dict[str, T] = {}
        self.problems: dict[str, SbxError] = {}
        self.loading: set[str] = set()
        self._retry_at: dict[str, float] = {}

    def refresh(self) -> bool:
        """Read what changed, and say whether anything did."""
        earlier_problem = self.problems.pop(self._folder, None)
        earlier_stamps = self._stamps
        try:
            changed = self._read_changes()
        except FileError as error:
            self.problems[self._folder], self._folder_stamp = error, files.UNREAD
            return str(error) != str(earlier_problem) or self._stamps != earlier_stamps
        return changed or earlier_problem is not None

    def values(self) -> list[T]:
        return [self.good[path] for path in sorted(self.good)]

    def unfinished(self) -> set[str]:
        """The files that are to be read again even if they have not changed."""
        return self.loading | {path for path, moment in self._retry_at.items() if moment <= time.monotonic()}

    def _read_changes(self) -> bool:
        # The programs replace their files by renaming, which changes the folder, so one `stat` is enough. A file with
        # a problem may be mended in place.
        folder_stamp = files.stamp(self._folder)
        if folder_stamp == self._folder_stamp and not self.problems and not self.loading:
            return False
        return self._take(folder_stamp, self._look(folder_stamp))

    def _look(self, folder_stamp: files.Stamp) -> Stamps:
        names = self._stamps if folder_stamp == self._folder_stamp else files.listing(self._folder, self._suffix)
        return {path: stamp for path in names if (stamp := _stamp_or_link(path))}

    def _changed(self, stamps: Stamps) -> list[str]:
        again = self.unfinished()
        known = stamps.keys() | self._stamps.keys() | again
        return [path for path in known if stamps.get(path) != self._stamps.get(path) or path in again]

    def _take(self, folder_stamp: files.Stamp, stamps: Stamps) -> bool:
        changed = self._changed(stamps)
        for path in changed:
            try:
                self._take_one(path)
                self.loading.discard(path)
            except StillLoading:
                self.loading.add(path)
        self._folder_stamp, self._stamps = files.settled(folder_stamp), stamps
        return not self.loading.issuperset(changed)

    def _take_one(self, path: str) -> None:
        self._retry_at.pop(path, None)
        try:
            self.good[path] = self._read(path)
            self.problems.pop(path, None)
        except NewerVersionError as error:
            self.good.pop(path, None)
            self.problems[path] = error
        except SbxError as error:
            if not _stamp_or_link(path):
                self.good.pop(path, None)
                self.problems.pop(path, None)
                return
            # A traceback would keep the frames of the load, and with them a list that has since been replaced.
            self.problems[path] = error.with_traceback(None)
            if isinstance(error, PassingFileError):
                self._retry_at[path] = time.monotonic() + _RETRY_SECONDS

    def _read(self, path: str) -> T:
        return self._load(path)


class EditedPolicies(Folder[Policy]):
    """Policy files that people edit in place. A deny holds throughout a save, however the editor goes about it.

    A list may be on its way from one file to another. So while a file is loading, the denies stay of a file that has
    gone, or that has ceased to be large.
    """

    def __init__(self, folder: str, suffix: str, load: Callable[[str], Policy]) -> None:
        super().__init__(folder, suffix, load)
        self._leaving: dict[str, Policy] = {}
        # The files that are loading, and those that were emptied before they had loaded, as a download does at first.
        self._awaited: set[str] = set()

    def values(self) -> list[Policy]:
        return [*super().values(), *self._leaving.values()]

    def _read_changes(self) -> bool:
        began = time.monotonic()
        while True:
            folder_stamp = files.stamp(self._folder)
            stamps = self._look(folder_stamp)
            if stamps == self._stamps and folder_stamp == self._folder_stamp and not self.unfinished():
                return False
            saving = any(_may_be_half_saved(stamps.get(path), folder_stamp) for path in self._changed(stamps))
            if not saving or time.monotonic() > began + _GAP_SECONDS:
                before = dict(self.good), dict(self.problems), set(self.loading), self._stamps
                changed = self._take(folder_stamp, stamps)
                # If a file changed while it was being read, half of it may have been read, so start again.
                if time.monotonic() > began + 2 * _GAP_SECONDS or _small(self._look(None)) == _small(stamps):
                    self._keep_leaving(before[0])
                    return changed
                self.good, self.problems, self.loading, self._stamps = before
                self._folder_stamp = files.UNREAD
            time.sleep(_WRITING_SECONDS / 4)

    def _keep_leaving(self, earlier: dict[str, Policy]) -> None:
        emptied = {path for path in self._awaited if path in self._stamps and _is_empty(self._stamps[path])}
        self._awaited = self.loading | emptied
        if not self._awaited:
            self._leaving.clear()
        if not self.loading:
            return
        for path, policy in earlier.items():
            now = self.good.get(path)
            if now is None or (isinstance(now.network, tuple) and not isinstance(policy.network, tuple)):
                self._leaving[path] = _without_allows(policy)

    def _read(self, path: str) -> Policy:
        policy = self._load(path)
        if (before := self.good.get(path)) and _is_empty(files.stamp(path)):
            # It may be waiting for a slow download, or have been emptied on purpose.
            self.good[path] = _without_allows(before)
            raise FileError(path, 0, "is empty, so its allows are gone but its denies stay", "fill it or delete it")
        return policy


def _without_allows(policy: Policy) -> Policy:
    from ..policy.network.rule_search import without_allows

    return policy._replace(
        network=without_allows(policy.network),
        filesystem=tuple(rule for rule in policy.filesystem if rule.decision == "deny"),
        commands=tuple(rule for rule in policy.commands if rule.action != "allow"),
    )


def _small(stamps: Stamps) -> Stamps:
    """The process that reads a large file waits by itself until it is written."""
    return {path: stamp for path, stamp in stamps.items() if not files.is_large(stamp)}


def _stamp_or_link(path: str) -> files.Stamp:
    """A link that leads nowhere has a stamp too, so that it is reported as a file that cannot be read."""
    if stamp := files.stamp(path):
        return stamp
    return files.UNREACHABLE if os.path.islink(path) else None


def _is_empty(stamp: files.Stamp) -> bool:
    return stamp is None or stamp.size == 0


def _may_be_half_saved(stamp: files.Stamp, folder_stamp: files.Stamp) -> bool:
    if files.is_large(stamp):
        return False
    return files.age(stamp or folder_stamp) < (_GAP_SECONDS if _is_empty(stamp) else _WRITING_SECONDS)
