"""Storing a folder's present files as a tree.

The store has an index of its own, so git can tell by `stat` alone which files have changed since the last time. Only
those are read, and by us: git would follow a link that took a folder's place while it was reading.
"""

from __future__ import annotations

import json
import os
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import closing
from typing import NamedTuple

from .. import files
from .listing import Listing
from .object_store import MAX_FILE_BYTES, ObjectStore, blob_id, set_entries
from .pipes import releasing_pipes
from .plain_git import ABSENT, LINK_MODE, PLAIN_MODE, PROGRAM_MODE, Entry, names_in
from .workspace import Sight, is_among
from .workspace_files import File, WorkspaceFiles

# Each batch is kept once it is stored, so a first checkpoint that runs out of time is not begun afresh.
_BATCH_BYTES = 32 << 20
_BATCH_FILES = 20_000


class Details(NamedTuple):
    """What a checkpoint holds beside its tree.

    `permissions` are those that are not usual. `unread` files were too large or closed, and `hidden` paths were kept
    from the sandbox. `excludes` are git's further ignore patterns, and `prefix` leads from their top to the folder.
    """

    permissions: dict[str, int]
    unread: list[str]
    hidden: list[str]
    excludes: str
    prefix: str

    def encode(self) -> bytes:
        return json.dumps(self._asdict(), sort_keys=True).encode()

    @classmethod
    def decode(cls, content: bytes) -> Details:
        return cls(**json.loads(content))


class Capture(NamedTuple):
    """A folder's files as they were just stored."""

    tree: str
    details: Details
    listing: Listing


class _Memory(NamedTuple):
    """What goes with the store's index. `digest` is that of the listing which gave `tree`, or empty while in flux.

    Some names must be read whatever the index says. The `absent` ones are listed but not in the index, being missing
    or `unread`. The `doubtful` ones were so new that a further change might not show in their times.
    """

    digest: str
    tree: str
    permissions: dict[str, int]
    doubtful: list[str]
    absent: list[str]
    unread: list[str]


_NO_MEMORY = _Memory("", "", {}, [], [], [])


def capture(store: ObjectStore, folder: str, sight: Sight, also: Collection[str] = ()) -> Capture:
    """`also` names files to hold even if git ignores them."""
    if not os.path.isdir(folder):
        # It was removed, as a worktree may be, and so has no files.
        os.mkdir(folder := f"{store.scratch}/empty")
    with releasing_pipes(folder):
        return _capture(store, folder, sight, also)


def _capture(store: ObjectStore, folder: str, sight: Sight, also: Collection[str]) -> Capture:
    memory_path, git = f"{store.path}/index.json", store.git.in_tree(folder)
    before = _Memory(**json.loads(files.read_text(memory_path))) if files.exists(memory_path) else _NO_MEMORY
    with git.started("diff-files", "-z", "--name-only") as comparing:
        listing = Listing(store.git, folder, store.scratch, sight)
        suspects = {*names_in(git.finish(comparing)), *before.doubtful, *before.absent}
    digest, gone = "" if also else listing.digest, set[str]()
    if not digest or digest != before.digest:
        wanted = listing.names | {name for name in also if not is_among(name, listing.hidden)}
        indexed = set(names_in(git.run("ls-files", "-z")))
        suspects, gone = (suspects & wanted) | (wanted - indexed), indexed - wanted
    update = _Update(store, folder, before, suspects)
    update.apply(gone)
    if update.has_changed_index:
        # The new trees can take no more room than the index does.
        store.spend(files.size(f"{store.path}/index"))
    tree = git.run("write-tree").decode().strip() if update.has_changed_index or not before.digest else before.tree
    after = _Memory(digest, tree, update.permissions, *map(sorted, (update.doubtful, update.absent, update.unread)))
    if update.has_changed_index or after != before:
        files.write_atomic(memory_path, json.dumps(after._asdict()))
    prefix = os.path.relpath(folder, listing.repository.top)
    details = Details(after.permissions, after.unread, sorted(listing.hidden), os.fsdecode(listing.excludes), prefix)
    return Capture(tree, details, listing)


class _Update:
    """The reading of the `suspects` into a store's index."""

    def __init__(self, store: ObjectStore, folder: str, before: _Memory, suspects: set[str]) -> None:
        self.permissions = dict(before.permissions)
        self.doubtful: set[str] = set()
        self.absent: set[str] = set()
        self.unread: set[str] = set()
        self.has_changed_index = False
        self._store, self._folder, self._suspects = store, folder, suspects
        self._was_doubtful, self._was_absent = set(before.doubtful), set(before.absent)
        self._entries: dict[str, Entry] = {}
        self._contents: dict[str, bytes] = {}
        self._size = 0

    def apply(self, gone: Iterable[str]) -> None:
        for name in gone:
            self._entries[name] = ABSENT
            self.permissions.pop(name, None)
        with closing(WorkspaceFiles(self._folder)) as workspace:
            for name in sorted(self._suspects):
                self._note(name, time.time(), workspace.read(name, MAX_FILE_BYTES))
                if self._size >= _BATCH_BYTES or len(self._entries) >= _BATCH_FILES:
                    self._flush()
        self._flush()

    def _note(self, name: str, now: float, file: File | None) -> None:
        self.permissions.pop(name, None)
        if file is None or file.content is None:
            if name not in self._was_absent:
                self._entries[name] = ABSENT
            self.absent.add(name)
            if file:
                self.unread.add(name)
            return
        # Git compares times to the second, and the clock of files lags a little behind ours.
        if int(file.changed) >= int(now - 0.05):
            self.doubtful.add(name)
        if stat.S_ISLNK(file.mode):
            mode = LINK_MODE
        else:
            mode = PROGRAM_MODE if file.mode & stat.S_IXUSR else PLAIN_MODE
            if file.mode & 0o777 != self._store.usual_permissions(mode):
                self.permissions[name] = file.mode & 0o777
        self._entries[name] = Entry(mode, object_id := blob_id(file.content))
        self._contents[object_id] = file.content
        self._size += len(file.content)

    def _flush(self) -> None:
        store, git = self._store, self._store.git.in_tree(self._folder)
        if self._entries:
            asked = "".join(f"{one}\n" for one in self._contents).encode()
            answers = store.git.run("cat-file", "--batch-check", given=asked).decode().splitlines()
            store.add(self._contents[line.split()[0]] for line in answers if line.endswith(" missing"))
            # Git keeps each small object in a file, and a tree for each folder.
            store.spend(sum(200 + 2 * len(name) for name in self._entries))
            # If this is killed, the next checkpoint must not take the index for that of the last tree.
            in_flux = _Memory("", "", self.permissions, sorted(self.doubtful | self._was_doubtful), [], [])
            files.write_atomic(f"{store.path}/index.json", json.dumps(in_flux._asdict()))
            self.has_changed_index = True
            set_entries(git, self._entries)
            # Git notes a file's times only if it still has the content that we read.
            git.run("update-index", "-q", "--ignore-missing", "--refresh", also_fine=1)
        self._entries, self._contents, self._size = {}, {}, 0
