"""Telling the user of protected files that a checkout or a pull inside could not bring up to date."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from shlex import join

from ...policy.text import printable
from ...system.file_paths import ancestors, is_within
from ..git.index import Index
from ..git.program import GitError
from ..git.repository import Repository


class TrackedFiles:
    """What a repository's index said of its `mounted` paths when the run began. The host has changed those `lost`."""

    def __init__(self, index: Index, repository: Repository, mounted: Sequence[str], lost: Container[str]) -> None:
        self._index, self._top, self._lost = index, repository.top, lost
        in_tree = (path for path in mounted if is_within(path, self._top) and not is_within(path, repository.dot_git))
        self._names = [os.path.relpath(path, self._top) for path in in_tree]
        self._first = self._objects()
        self._started_ns = os.stat(index.scratch).st_ctime_ns

    def follow(self) -> None:
        """Only the end of the run matters."""

    def report(self) -> Iterator[str]:
        if self._first is None or (last := self._objects()) is None:
            return
        changed = sorted(name for name in self._first | last if self._first.get(name) != last.get(name))
        if stale := [name for name in changed if name in last and self._is_untouched(f"{self._top}/{name}")]:
            yield (
                f"git changed the protected {printable(', '.join(stale), 1000)} but could not write it; "
                f"if you trust the new version: {printable(join(['git', '-C', self._top, 'restore', *stale]), 2000)}"
            )

    def _is_untouched(self, path: str) -> bool:
        is_replaced = any(one in self._lost for one in (path, *ancestors(path)))
        return not is_replaced and (not os.path.isfile(path) or os.stat(path).st_ctime_ns <= self._started_ns)

    def _objects(self) -> dict[str, bytes] | None:
        # Git checks nothing out with an index that it cannot read.
        with suppress(GitError):
            return {name: one.object_id for name, one in self._index.read(*self._names).items()} if self._names else {}
        return None
