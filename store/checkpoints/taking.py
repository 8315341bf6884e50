"""Taking checkpoints, and removing them."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.text import printable
from . import catalogue, object_store, unsaved
from .capture import Capture, capture
from .catalogue import Checkpoint, Kind
from .object_store import Allowance, ObjectStore, blob_id
from .plain_git import PlainGit
from .workspace import Sight, is_too_wide

# For a person who waits at a terminal, and can press Ctrl-C.
PATIENT_SECONDS = 600
RUN_SECONDS = 60


class Occasion(NamedTuple):
    """Why and for whom checkpoints are taken. `command` must have had its secrets removed."""

    command: str
    workspace: str
    sandbox: str = ""
    sight: Sight = Sight()
    allowances: Sequence[Allowance] = ()


class Taker:
    """The taking of one folder's checkpoints at one moment. `now` is the folder's files."""

    def __init__(self, store: ObjectStore, folder: str, occasion: Occasion, also: Collection[str] = ()) -> None:
        self._store, self._folder, self._occasion = store, folder, occasion
        self.now: Capture = capture(store, folder, occasion.sight, also)

    def record(self, kind: Kind, overlay: unsaved.Overlay | None = None) -> Checkpoint:
        store, occasion, details = self._store, self._occasion, self.now.details.encode()
        if not any(one.details == blob_id(details) for one in catalogue.read(store.path)):
            store.add([details])
        checkpoint = Checkpoint(
            id=os.urandom(4).hex(),
            time=time.time(),
            kind=kind,
            command=occasion.command[:500],
            sandbox=occasion.sandbox,
            folder=self._folder,
            workspace=occasion.workspace,
            tree=store.overlay(self.now.tree, overlay or {}),
            details=blob_id(details),
        )
        return store.record(checkpoint)

    def record_staged(self) -> None:
        if overlay := unsaved.staged(self._store, self.now):
            self.record(Kind.STAGED, overlay)

    def record_stash(self, commit: str) -> None:
        in_index, in_files = unsaved.stashed(self._store, self.now, commit)
        if in_index:
            self.record(Kind.STAGED, in_index)
        self.record(Kind.STASH, in_files)


@contextmanager
def explained() -> Iterator[None]:
    """Turn a failure of the disk into an error for a person."""
    try:
        yield
    except OSError as error:
        place = f"{printable(os.fsdecode(error.filename), 300)}: " if isinstance(error.filename, str | bytes) else ""
        raise SbxError(f"{place}{error.strerror}") from None


def before_run(git: PlainGit, folder: str, occasion: Occasion) -> tuple[Checkpoint, list[str]]:
    """Take the checkpoint that a run starts from. Gives it, with a sentence for each thing that it lacks."""
    if is_too_wide(folder):
        raise SbxError("it is a home folder or a temporary folder, and not a project's")
    with explained():
        remove_expired(git)
    with explained(), object_store.opened(git, catalogue.store_path(folder)) as store:
        store.make_room(may_drop_runs=True)
        taker, gaps = Taker(store, folder, occasion), []
        try:
            with explained():
                taker.record_staged()
        except SbxError as error:
            gaps.append(f"what is staged, as {error}")
        if unread := taker.now.details.unread:
            gaps.append(describe_unread(unread))
        return taker.record(Kind.RUN), gaps


def describe_unread(names: Sequence[str]) -> str:
    more = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return f"{printable(names[0], 300)}{more} (over {object_store.MAX_FILE_BYTES >> 20} MiB, or not readable)"


def remove_expired(git: PlainGit) -> None:
    for store in filter(catalogue.is_expired, catalogue.store_paths()):
        object_store.delete(store, git.deadline)


def remove(checkpoints: Sequence[Checkpoint]) -> None:
    """Remove checkpoints, and the content that only they held."""
    folders, unwanted = sorted({one.folder for one in checkpoints}), {one.id for one in checkpoints}
    git = PlainGit.find(PATIENT_SECONDS, folders)
    for path in map(catalogue.store_path, folders):
        with explained():
            with object_store.opened(git, path) as store:
                kept = [one for one in catalogue.read(path) if one.id not in unwanted]
                catalogue.write(path, kept)
                if kept:
                    store.forget_index()
                    store.tidy()
            if not kept:
                object_store.delete(path, git.deadline)
