"""The records of checkpoints: where they lie, which of them a folder has, and which are kept."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.text import printable
from ...system.file_paths import ancestors, is_within
from .. import files, paths
from .workspace import is_too_wide, repository_top

KEPT_SECONDS = 30 * 24 * 3600
KEPT_RUNS = 20
KEPT_OTHERS = 100
_VERSION = 1
_RECORDS = "checkpoints.json"


class Kind(StrEnum):
    """Why a checkpoint was taken. `STASH` and `STAGED` have that content laid over the files of their moment."""

    RUN = "run"
    DISCARD = "discard"
    STASH = "stash"
    STAGED = "staged"
    UNDO = "undo"


class Checkpoint(NamedTuple):
    """The files of `folder` at one moment: a git `tree`, and a blob with the `Details` that a tree cannot hold.

    `workspace` is where the command was working, which differs from `folder` for a worktree that it removed.
    """

    id: str
    time: float
    kind: Kind
    command: str
    sandbox: str
    folder: str
    workspace: str
    tree: str
    details: str


def store_path(folder: str) -> str:
    """The git folder that holds the checkpoints of a real path."""
    return paths.state_path("checkpoints", hashlib.sha256(os.fsencode(folder)).hexdigest()[:32])


def store_paths() -> list[str]:
    return files.listing(paths.state_path("checkpoints"), "")


def read(store: str) -> list[Checkpoint]:
    """A store's checkpoints, the oldest first."""
    if not files.exists(path := f"{store}/{_RECORDS}"):
        return []
    try:
        content = json.loads(files.read_text(path))
        if content["version"] != _VERSION:
            raise SbxError(f"{path} was written by a newer sbx", "upgrade sbx")
        return [Checkpoint(**{**record, "kind": Kind(record["kind"])}) for record in content["checkpoints"]]
    except (ValueError, TypeError, KeyError):
        raise SbxError(f"{path} is damaged", f"remove the folder {store}, and with it those checkpoints") from None


def write(store: str, checkpoints: Sequence[Checkpoint]) -> None:
    content = {"version": _VERSION, "checkpoints": [one._asdict() for one in checkpoints]}
    files.write_atomic(f"{store}/{_RECORDS}", json.dumps(content))


def is_expired(store: str) -> bool:
    """Whether nothing was added to a store for so long that none of its checkpoints is kept."""
    found = files.status(store)
    return found is not None and time.time() - found.st_mtime > KEPT_SECONDS


def retained(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Those to keep. Runs are counted apart, so no number of discards pushes out the start of a run."""
    recent = [one for one in checkpoints if time.time() - one.time <= KEPT_SECONDS]
    runs = [one for one in recent if one.kind is Kind.RUN][-KEPT_RUNS:]
    others = [one for one in recent if one.kind is not Kind.RUN][-KEPT_OTHERS:]
    return [one for one in recent if one in runs or one in others]


def workspace_of(folder: str) -> str | None:
    """The top of the repository that a real path is in, else the nearest folder with checkpoints, else itself."""
    if is_too_wide(folder):
        return None
    above = (one for one in (folder, *ancestors(folder)) if not is_too_wide(one))
    return repository_top(folder) or next((one for one in above if os.path.isdir(store_path(one))), folder)


def of_folder(folder: str) -> list[Checkpoint]:
    """The checkpoints of the workspace that a real path is in, the oldest first."""
    workspace, top = workspace_of(folder), repository_top(folder)

    def belongs(one: Checkpoint) -> bool:
        return workspace in (one.folder, one.workspace) or (top is not None and is_within(one.folder, top))

    found = [one for store in store_paths() for one in _readable(store, workspace) if belongs(one)]
    # A repository may be one of several in a sandbox's workspace.
    for above in ancestors(workspace) if workspace else ():
        found += [one for one in read(store_path(above)) if one.kind is Kind.RUN and not belongs(one)]
    return sorted(found, key=lambda one: one.time)


def _readable(store: str, workspace: str | None) -> list[Checkpoint]:
    """Damage to the records of another folder is reported there, and is no reason to stop here."""
    try:
        return read(store)
    except SbxError:
        if workspace and store == store_path(workspace):
            raise
        return []


def choose(checkpoints: Sequence[Checkpoint], name: str | None) -> Checkpoint:
    """The one whose ID starts with `name`, or with no name the latest that was taken before a run or a discard."""
    if name is None:
        if not (found := [one for one in checkpoints if one.kind not in (Kind.UNDO, Kind.STAGED)][-1:]):
            raise SbxError("this folder has no checkpoint from a run or a discard", "sbx run --checkpoint -- COMMAND")
    else:
        wanted = name.strip().lower()
        found = [one for one in checkpoints if wanted and one.id.startswith(wanted)]
    if len(found) != 1:
        cause = "more than one checkpoint begins with" if found else "this folder has no checkpoint"
        raise SbxError(f'{cause} "{printable(name or "", 100)}"', "sbx checkpoint ls")
    return found[0]
