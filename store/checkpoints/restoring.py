"""Putting a folder's files back as a checkpoint has them."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.text import printable
from ...system.file_paths import is_within
from .catalogue import Checkpoint, Kind
from .changes import Change, Comparison
from .object_store import MAX_FILE_BYTES, ObjectStore
from .plain_git import ABSENT, LINK_MODE
from .workspace import is_among
from .workspace_files import WorkspaceFiles


class Outcome(NamedTuple):
    """The checkpoint that undoes an undo, and the reason for each file that could not be put back."""

    before: Checkpoint
    failures: dict[str, str]


def selected(comparison: Comparison, paths: Sequence[str]) -> list[Change]:
    """The changes in these paths, which are relative to the current folder. With none, all the changes."""
    if not paths:
        return comparison.changes
    places = {_name_in(comparison.checkpoint.folder, path): path for path in paths}
    known = [*comparison.names_then, *(one.name for one in comparison.changes)]
    for place, path in places.items():
        if not any(is_among(name, {place}) for name in known):
            raise SbxError(f"the checkpoint has nothing at {printable(path, 300)}", "sbx diff --stat")
    chosen = {one.name for one in comparison.changes if is_among(one.name, {*places})}
    # A file or a link that took a folder's place must go, before anything in that folder can come back.
    above = {name[:end] for name in chosen for end, letter in enumerate(name) if letter == "/"}
    return [one for one in comparison.changes if one.name in chosen or (one.name in above and one.then == ABSENT)]


def _name_in(folder: str, path: str) -> str:
    """Links are resolved only on the way to the folder, as one inside it may have taken a folder's place."""
    parts = os.path.abspath(path).split("/")
    for count in range(2, len(parts) + 1):
        if is_within(real := os.path.realpath("/".join(parts[:count])), folder):
            return os.path.relpath(os.path.join(real, *parts[count:]), folder)
    raise SbxError(f"{printable(path, 300)} is outside {folder}, the checkpoint's folder")


def restore(comparison: Comparison, changes: Sequence[Change]) -> Outcome:
    """Undo changes. The present files are saved first, and each is replaced in one step, so a kill loses nothing."""
    before, failures = comparison.taker.record(Kind.UNDO), {}
    removed, written = [one for one in changes if one.then == ABSENT], [one for one in changes if one.then != ABSENT]
    contents = comparison.store.git.blobs([one.then.object_id for one in written], MAX_FILE_BYTES)
    with closing(WorkspaceFiles(comparison.checkpoint.folder)) as files:
        for change in removed:
            try:
                files.remove(change.name)
            except OSError as error:
                failures[change.name] = error.strerror or ""
        for change, content in zip(written, contents, strict=True):
            try:
                files.write(change.name, content, _permissions(change, comparison.store))
            except OSError as error:
                failures[change.name] = error.strerror or ""
        for change in removed:
            files.remove_empty_folders_above(change.name)
    return Outcome(before, failures)


def _permissions(change: Change, store: ObjectStore) -> int | None:
    if change.then.mode == LINK_MODE:
        return None
    usual = store.usual_permissions(change.then.mode)
    # A stash's version may differ in whether it can be run from the file that the permissions were noted for.
    return usual if change.permissions is None or (change.permissions ^ usual) & stat.S_IXUSR else change.permissions
