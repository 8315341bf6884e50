"""What has changed in a folder since a checkpoint."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from ...policy.errors import SbxError
from . import catalogue, object_store
from .capture import Details
from .catalogue import Checkpoint
from .object_store import MAX_FILE_BYTES, ObjectStore
from .plain_git import ABSENT, LINK_MODE, Entry, PlainGit, differences, names_in
from .taking import Occasion, Taker, explained
from .workspace import is_among
from .workspace_files import WorkspaceFiles


class Change(NamedTuple):
    """A file that differs, with its entry `then` and `now`. `permissions` are those it had, if they were not usual."""

    name: str
    then: Entry
    now: Entry
    permissions: int | None

    @property
    def word(self) -> str:
        return "added" if self.then == ABSENT else "deleted" if self.now == ABSENT else "modified"


class Comparison:
    """A checkpoint held against its folder, whose present files `taker` has stored.

    `changes` leaves out each file of which either side cannot tell: one that was ignored or hidden then, and one that
    is too large or closed. `unread` names those of the last kind that the checkpoint has.
    """

    def __init__(self, store: ObjectStore, checkpoint: Checkpoint, occasion: Occasion) -> None:
        self.store, self.checkpoint = store, checkpoint
        self._then = Details.decode(store.text(checkpoint.details))
        self._entries_then = store.entries(checkpoint.tree)
        self.names_then = self._entries_then.keys()
        # A file that git ignores by now must be saved as well, if an undo would write over it or through it.
        in_the_way = {folder for parent in {*map(os.path.dirname, self.names_then)} for folder in _with_above(parent)}
        self.taker = Taker(store, checkpoint.folder, occasion, {*self.names_then, *in_the_way})
        now = self.taker.now
        self._found = differences(store.git.run("diff-tree", "-r", "-z", checkpoint.tree, now.tree))
        added = [name for name, (then, _) in self._found.items() if then == ABSENT and name not in in_the_way]
        unknown = {*self._then.unread, *self._then.hidden, *now.details.unread, *now.details.hidden}
        unknown |= self._ignored_then(added)
        self.unread = sorted({*now.details.unread} & {*self.names_then})
        self.changes = [
            Change(name, then, present, self._then.permissions.get(name))
            for name, (then, present) in sorted((self._with_other_permissions() | self._found).items())
            if not is_among(name, unknown)
        ]

    def patch(self, *options: str) -> bytes:
        """The changes as `git diff` shows them with these options."""
        tree = self.store.overlay(self.checkpoint.tree, _removals_first(self.changes))
        return self.store.git.run("diff-tree", "-r", "--no-ext-diff", *options, self.checkpoint.tree, tree)

    def _with_other_permissions(self) -> dict[str, tuple[Entry, Entry]]:
        then, now = self._then.permissions, self.taker.now.details.permissions
        names = {name for name, _ in then.items() ^ now.items()} & self.names_then
        return {name: (self._entries_then[name], self._entries_then[name]) for name in names}

    def _ignored_then(self, names: Sequence[str]) -> set[str]:
        """Those that the checkpoint's own ignore files cover.

        They may have been there all along. If `.gitignore` was deleted since, `.env` must not be taken for new.
        """
        if not names:
            return set()
        top, prefix = f"{self.store.scratch}/ignores", "" if self._then.prefix == "." else f"{self._then.prefix}/"
        os.mkdir(top)
        ignores = {
            name: entry.object_id
            for name, entry in self._entries_then.items()
            if f"/{name}".endswith("/.gitignore") and entry.mode != LINK_MODE
        }
        with closing(WorkspaceFiles(os.path.realpath(top))) as copies:
            texts = self.store.git.blobs(list(ignores.values()), MAX_FILE_BYTES)
            for name, text in zip(ignores, texts, strict=True):
                copies.write(prefix + name, text, 0o600)
        with open(excludes := f"{self.store.scratch}/excludes-then", "wb") as file:
            file.write(os.fsencode(self._then.excludes))
        # `check-ignore` takes no literal names, but one that starts with `./` has no special meaning.
        git = self.store.git.in_tree(top).using(GIT_LITERAL_PATHSPECS="0")
        asked = os.fsencode("".join(f"./{prefix}{name}\0" for name in names))
        command = ("-c", f"core.excludesFile={excludes}", "check-ignore", "--no-index", "-z", "--stdin")
        return {name.removeprefix(f"./{prefix}") for name in names_in(git.run(*command, given=asked, also_fine=1))}


def _with_above(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = os.path.dirname(folder)


def _removals_first(changes: Collection[Change]) -> dict[str, Entry]:
    return {one.name: one.now for one in sorted(changes, key=lambda one: one.now != ABSENT)}


@contextmanager
def compared(git: PlainGit, checkpoint: Checkpoint, occasion: Occasion) -> Iterator[Comparison]:
    """Compare a checkpoint with its folder. The store stays locked until the block ends."""
    if os.path.realpath(checkpoint.folder) != checkpoint.folder:
        raise SbxError(f"a link has taken the place of {checkpoint.folder}", "remove the link")
    with explained(), object_store.opened(git, catalogue.store_path(checkpoint.folder), occasion.allowances) as store:
        if all(one.id != checkpoint.id for one in catalogue.read(store.path)):
            raise SbxError(f"the checkpoint {checkpoint.id} has been removed", "sbx checkpoint ls")
        yield Comparison(store, checkpoint, occasion)


def summary(changes: Collection[Change]) -> str:
    """Such as `3 files (1 added, 2 modified)`."""
    words = [one.word for one in changes]
    counts = ", ".join(f"{words.count(word):,} {word}" for word in ("added", "modified", "deleted") if word in words)
    return f"{len(words):,} {'file' if len(words) == 1 else 'files'} ({counts})"
