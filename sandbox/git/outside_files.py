"""The tracked files that lie outside a workspace that is only part of its repository.

Were they missing, git would take them for deleted, and `git commit -a` would commit that. The real ones are not shown,
since they lie among untracked secrets, and a sandbox can make any name "tracked". So it gets read-only copies, made
from the repository's own objects, which hold nothing that `git show` would not give it.
"""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Iterator
from shlex import quote

from ...policy.errors import SbxError
from ...policy.text import printable
from ...store import files
from ...system.file_paths import ancestors, is_within
from ...system.os_errors import NO_SUCH_PATH, ignoring
from ..layout import Layout
from ..mount_plan import private_paths
from ..workspaces import MountJudge
from .index import Entry, Index

# The copies are made at each start, and this many take a few seconds.
MAX_FILES = 30_000
MAX_BYTES = 512 << 20

_SUBMODULE = b"160000"


class OutsideFiles:
    """A folder of copies that follows the index, to be mounted in the place of the repository's `top` folder."""

    def __init__(self, index: Index, top: str, folder: str) -> None:
        self.folder = folder
        self._index, self._top = index, top
        self._stamp, self._started_ns = files.stamp(index.path), time.time_ns()
        self._first = index.read()
        self._written: dict[str, Entry] = {}
        self._mounted: set[str] = set()
        self._mount_parents: set[str] = set()

    def denied(self, judge: MountJudge, layout: Layout) -> str | None:
        """A tracked path that is kept from the sandbox, and that the repository would give away."""
        inner = (path for path in private_paths(judge.home) if is_within(path, self._top))
        private = tuple(f"{os.path.relpath(path, self._top)}/" for path in inner)
        for name in self._first:
            is_kept_out = f"{name}/".startswith(private) or judge.denies_within(self._top, name)
            if is_kept_out and not layout.shows(f"{self._top}/{name}"):
                return f"{self._top}/{name}"
        return None

    def fill(self, layout: Layout) -> None:
        """Make the copies, but for paths at which the sandbox has something else. Call it again after more mounts."""
        self._mounted = set(layout.places_within(self._top))
        self._mount_parents = {folder for path in self._mounted for folder in ancestors(path)}
        self._write(self._wanted(self._first))
        self._first = dict(self._written)

    def follow(self) -> None:
        """Catch up with a pull or a checkout, whether it was made on the host or inside."""
        if (stamp := files.stamp(self._index.path)) != self._stamp:
            self._stamp = stamp
            self._write(self._wanted(self._index.read()))

    def report(self) -> Iterator[str]:
        """Tell of the files that git changed in the index, and could not change on the disk."""
        names = sorted(filter(self._is_left_behind, self._first.keys() | self._written.keys()))
        if names:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            yield (
                f"git changed {printable(names[0])}{more} outside the workspace, where it cannot write, so your files "
                f"there are as they were; look before you commit: git -C {quote(self._top)} status"
            )

    def _is_left_behind(self, name: str) -> bool:
        before, after = self._first.get(name), self._written.get(name)
        if before and after and before.object_id == after.object_id:
            return False
        with ignoring(*NO_SUCH_PATH):
            return os.lstat(f"{self._top}/{name}").st_ctime_ns < self._started_ns
        return after is not None

    def _wanted(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        wanted = {
            name: entry for name, entry in entries.items() if not entry.is_absent and self._has_room(name, entries)
        }
        if len(wanted) > MAX_FILES or sum(entry.size for entry in wanted.values()) > MAX_BYTES:
            raise SbxError(f"it tracks more than {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB outside the workspace")
        return wanted

    def _has_room(self, name: str, entries: dict[str, Entry]) -> bool:
        # A forged index could have a name that leaves the folder, or that leads through a link of its own.
        if {"", ".", "..", ".git"} & set(name.split("/")) or any(folder in entries for folder in ancestors(name)):
            return False
        path = f"{self._top}/{name}"
        return path not in self._mount_parents and self._mounted.isdisjoint((path, *ancestors(path)))

    def _write(self, wanted: dict[str, Entry]) -> None:
        for name in self._written.keys() - wanted.keys():
            self._remove(name)
        changed = {name: entry for name, entry in wanted.items() if self._written.get(name) != entry}
        for stage in {entry.stage for entry in changed.values()}:
            self._index.write_out((name for name in changed if changed[name].stage == stage), stage, self.folder)
        # With the time and size that the index has on record, git sees no change and does not read the file.
        for name, entry in changed.items():
            os.utime(f"{self.folder}/{name}", ns=(entry.modified_ns, entry.modified_ns), follow_symlinks=False)
        self._written = wanted

    def _remove(self, name: str) -> None:
        remove = os.rmdir if self._written.pop(name).mode == _SUBMODULE else os.unlink
        remove(f"{self.folder}/{name}")
        with ignoring(errno.ENOTEMPTY):
            for folder in ancestors(name):
                os.rmdir(f"{self.folder}/{folder}")
