"""Work that lies only in a repository's index or in a stash, as entries to lay over a checkpoint's tree."""

from __future__ import annotations

from collections.abc import Mapping

from .capture import Capture
from .object_store import MAX_FILE_BYTES, ObjectStore, blob_id
from .plain_git import ABSENT, SUBMODULE_MODE, Entry, PlainGit, differences
from .workspace import is_among

Overlay = dict[str, Entry]


def staged(store: ObjectStore, now: Capture) -> Overlay:
    """The staged files that differ from both the last commit and the disk."""
    repository = now.listing.repository
    if not repository.exists:
        return {}
    with repository.objects() as git:
        base = repository.head() or _empty_tree(git)
        changes = differences(git.run("diff-index", "--cached", "-z", "--ita-invisible-in-index", base))
        entries = _within(now, {name: new for name, (_, new) in changes.items() if new.mode != ABSENT.mode})
        if entries:
            on_disk = {name: entry.object_id for name, entry in store.entries(now.tree).items()}
            entries = {name: entry for name, entry in entries.items() if on_disk.get(name) != entry.object_id}
        return _copied(store, git, entries)


def stashed(store: ObjectStore, now: Capture, commit: str) -> list[Overlay]:
    """What a stash changed: first in the index, if that has content of its own, and then in the files.

    A stash is a commit of the files. Its parents are the commit that it was made on, the index, and perhaps the
    untracked files.
    """
    with now.listing.repository.objects() as git:
        header = git.run("cat-file", "commit", commit).partition(b"\n\n")[0].decode(errors="replace").splitlines()
        parents = [line.removeprefix("parent ") for line in header if line.startswith("parent ")]
        empty = _empty_tree(git)
        base, index, *untracked = [one for one in parents if one.isalnum()] + [empty] * (2 - len(parents))

        def changed(old: str, new: str) -> Overlay:
            found = differences(git.run("diff-tree", "-r", "-z", old, new))
            return _within(now, {name: entry for name, (_, entry) in found.items()})

        in_files = changed(base, commit) | (changed(empty, untracked[0]) if untracked else {})
        in_index = {name: entry for name, entry in changed(base, index).items() if in_files.get(name) != entry}
        return [_copied(store, git, in_index), _copied(store, git, in_files)]


def _empty_tree(git: PlainGit) -> str:
    return git.run("hash-object", "-t", "tree", "--stdin").decode().strip()


def _within(now: Capture, entries: Mapping[str, Entry]) -> Overlay:
    """The entries that lie in the checkpoint's folder and may be seen, by their names from there."""
    prefix = "" if now.details.prefix == "." else f"{now.details.prefix}/"
    inner = {name.removeprefix(prefix): entry for name, entry in entries.items() if name.startswith(prefix)}
    return {
        name: entry
        for name, entry in inner.items()
        if entry.mode != SUBMODULE_MODE and not is_among(name, now.listing.hidden)
    }


def _copied(store: ObjectStore, source: PlainGit, entries: Overlay) -> Overlay:
    """Copy the entries' content into the store, where their IDs may differ."""
    present = {name: entry for name, entry in entries.items() if entry.mode != ABSENT.mode}
    copies = dict.fromkeys(entries, ABSENT)
    waiting, size = list[bytes](), 0
    contents = source.blobs([entry.object_id for entry in present.values()], MAX_FILE_BYTES)
    for (name, entry), content in zip(present.items(), contents, strict=True):
        copies[name] = Entry(entry.mode, blob_id(content))
        waiting.append(content)
        if (size := size + len(content)) >= MAX_FILE_BYTES:
            store.add(waiting)
            waiting, size = [], 0
    store.add(waiting)
    return copies
