"""Saving what a command is about to throw away."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ...policy.errors import SbxError
from ...system.file_paths import is_within
from .. import files, paths
from . import catalogue, object_store, taking
from .capture import Capture
from .catalogue import Kind
from .discard import OVERWRITE, REMOVAL, REVERSION, STASH, WORKTREE, Discard
from .listing import CACHE_FOLDERS, Listing
from .plain_git import PlainGit
from .repository import Repository
from .taking import Occasion, Taker, explained
from .workspace import repository_top, temporary_folders

# A hook must answer within 20 seconds, of which the analysis may take 8.
SECONDS = 10
MAX_STASHES = 20
# What a checkpoint costs at the least: perhaps a new store, and files that each take a block of the disk.
_LEAST_BYTES = 256 << 10
# With more paths than this, one look at the whole folder is quicker than one for each.
_MAX_NARROW_LOOKS = 3
# Where git cannot be asked what it ignores, these are taken for build output.
_BUILD_FOLDERS = {*CACHE_FOLDERS, "build", "dist", "target", "out", "coverage"}


class Reach(NamedTuple):
    """The real paths of the `workspaces` that a command has. On the host it reaches other repositories too."""

    workspaces: Sequence[str]
    is_confined: bool


def save_on_host(discards: Sequence[Discard], command: str, folder: str, sandbox: str) -> None:
    """`folder` is where the command is started."""
    workspace = catalogue.workspace_of(os.path.realpath(folder))
    save(discards, Reach([workspace] if workspace else [], is_confined=False), Occasion(command, "", sandbox))


def save(discards: Sequence[Discard], reach: Reach, occasion: Occasion) -> None:
    """Take the checkpoints that these discards need, if any. Raises `SbxError` if something would stay unsaved."""
    saver = _Saver(reach, occasion)
    with explained():
        # The outermost folder comes last. It holds the inner ones, so one `sbx undo` brings back all.
        for (folder, workspace), its_own in sorted(saver.by_folder(discards).items(), reverse=True):
            saver.save(folder, workspace, its_own)


class _Saver:
    """The work for one command, which has one deadline."""

    def __init__(self, reach: Reach, occasion: Occasion) -> None:
        self._reach, self._occasion = reach, occasion
        self._found_git: PlainGit | None = None

    @property
    def _git(self) -> PlainGit:
        self._found_git = self._found_git or PlainGit.find(SECONDS, self._reach.workspaces)
        return self._found_git

    def by_folder(self, discards: Sequence[Discard]) -> dict[tuple[str, str], list[Discard]]:
        """The discards, with real paths, under the folder to save and the workspace that its checkpoint is for."""
        found: dict[tuple[str, str], list[Discard]] = {}
        for discard in map(_resolved, discards):
            for folder, workspace, placed in self._place(discard):
                if os.path.isdir(folder) and self._occasion.sight.shows(folder):
                    found.setdefault((folder, workspace), []).append(placed)
        return found

    def _place(self, discard: Discard) -> Iterator[tuple[str, str, Discard]]:
        path, workspaces = discard.path, self._reach.workspaces
        if discard.kind == REMOVAL and not os.path.lexists(path):
            return
        workspace = max((one for one in workspaces if is_within(path, one)), key=len, default=None)
        # A repository that is removed whole is a part of the one around it.
        is_whole = discard.kind == REMOVAL and not discard.detail and workspace not in (None, path)
        top = repository_top(os.path.dirname(path) if is_whole or os.path.islink(path) else path)
        if workspace:
            folder = top if top and is_within(top, workspace) else workspace
        elif top and not self._reach.is_confined and not self._is_scratch(top, discard):
            folder = workspace = top
        else:
            inner = (one for one in workspaces if is_within(one, path) and discard.kind != WORKTREE)
            yield from ((one, one, discard._replace(path=one, detail="")) for one in inner if _reaches(discard, one))
            return
        if discard.kind == WORKTREE:
            yield from ((one, workspace, Discard(OVERWRITE, one)) for one in self._worktrees(top or folder, discard))
        elif discard.kind != STASH or top:
            yield folder, workspace, discard

    def _is_scratch(self, top: str, discard: Discard) -> bool:
        """Whether a repository outside the workspace lies in a temporary folder, and the workspace does not."""
        # A command that is started in no workspace, such as a home folder, works in the repository that it names.
        workspaces = self._reach.workspaces or [top]
        return any(
            is_within(top, folder)
            and (discard.kind == REMOVAL or not any(is_within(one, folder) for one in workspaces))
            for folder in temporary_folders()
        )

    def _worktrees(self, top: str, discard: Discard) -> list[str]:
        """Git takes a worktree's path, or the last parts of it."""
        with _scratch() as scratch:
            known = Repository(self._git, top, scratch, self._occasion.sight).worktrees()
        path, ending = os.path.realpath(os.path.join(discard.path, discard.detail)), f"/{discard.detail.rstrip('/')}"
        named = [one for one in known if not discard.detail or one == path or one.endswith(ending)]
        workspaces = self._reach.workspaces
        return [one for one in named if not self._reach.is_confined or any(is_within(one, it) for it in workspaces)]

    def save(self, folder: str, workspace: str, discards: Sequence[Discard]) -> None:
        kinds = {one.kind for one in discards}
        if kinds == {REMOVAL} and not self._removes_work(folder, discards):
            return
        occasion = self._occasion._replace(workspace=workspace)
        for allowance in occasion.allowances:
            allowance.spend(_LEAST_BYTES)
        is_new = not files.exists(path := catalogue.store_path(folder))
        with object_store.opened(self._git, path, occasion.allowances) as store:
            store.make_room(may_drop_runs=False)
            taker = Taker(store, folder, occasion)
            numbers = {one.detail for one in discards if one.kind == STASH}
            stashes = _chosen(taker.now.listing.repository.stashes(), numbers) if numbers else []
            if kinds & {OVERWRITE, REVERSION}:
                taker.record_staged()
            # The last is what `sbx undo` goes back to. That is a stash only if it is sure to be the one dropped.
            is_only_a_stash = kinds == {STASH} and "" not in numbers
            for commit in reversed(stashes):
                taker.record_stash(commit)
            if not is_only_a_stash:
                taker.record(Kind.DISCARD)
            lost = _lost(taker.now, folder, discards)
        if is_new:
            taking.remove_expired(self._git)
        if lost:
            raise SbxError(f"it cannot hold {taking.describe_unread(lost)}", "have git ignore that, or move it away")

    def _removes_work(self, folder: str, removals: Sequence[Discard]) -> bool:
        """Whether git tracks any of the files, or does not ignore it."""
        places = {os.path.relpath(one.path, folder) for one in removals}
        try:
            with explained(), _scratch() as scratch:
                for place in places if len(places) <= _MAX_NARROW_LOOKS else ["."]:
                    names = Listing(self._git, folder, scratch, self._occasion.sight, place).names
                    if any(_covers(removals, f"{folder}/{name}") for name in names):
                        return True
        except SbxError:
            if all({*f"{one.path[len(folder) :]}/{one.detail}".split("/")} & _BUILD_FOLDERS for one in removals):
                return False
            raise
        return False


def _lost(now: Capture, folder: str, discards: Sequence[Discard]) -> list[str]:
    """The files that the checkpoint lacks, and whose content the discards may take."""
    reached = [name for name in now.details.unread if _covers(discards, f"{folder}/{name}")]
    if not reached:
        return []
    # A reversion harms a file only if it has changes, or is named and so may come from another commit.
    sure = [one for one in discards if one.kind != REVERSION or (not one.detail and not os.path.isdir(one.path))]
    changed = now.listing.changed_among(reached)
    return [name for name in reached if name in changed or _covers(sure, f"{folder}/{name}")]


def _scratch() -> TemporaryDirectory[str]:
    """A git folder's config can run programs, so it must lie where no sandbox can write."""
    return TemporaryDirectory(prefix="scratch-", dir=files.make_private(paths.state_path("checkpoints-scratch")))


def _resolved(discard: Discard) -> Discard:
    """A link that is removed or overwritten is not followed, but those on the way to it are."""
    parent, name = os.path.split(os.path.normpath(discard.path))
    is_followed = discard.kind != REMOVAL or discard.detail
    real = os.path.realpath(discard.path) if is_followed else os.path.join(os.path.realpath(parent), name)
    return discard._replace(path=real)


def _reaches(discard: Discard, workspace: str) -> bool:
    """Whether a discard that starts above a workspace may take anything in it."""
    first, is_open, _ = discard.detail.partition("/")[0].partition("**")
    name = os.path.relpath(workspace, discard.path).partition("/")[0]
    return discard.kind == STASH or not discard.detail or _fits_part(name, first + is_open)


def _covers(discards: Sequence[Discard], path: str) -> bool:
    return any(
        one.kind != STASH and is_within(path, one.path) and _fits(one.detail, path[len(one.path.rstrip("/")) + 1 :])
        for one in discards
    )


def _fits(pattern: str, name: str) -> bool:
    """Whether a glob names a file, or a folder above it."""
    if not pattern:
        return True
    if "**" in pattern:
        return any(_fits_part(f"/{name}", f"*{pattern}{below}") for below in ("", "/*"))
    parts, wanted = name.split("/"), pattern.split("/")
    return len(parts) >= len(wanted) and all(map(_fits_part, parts, wanted))


def _fits_part(name: str, pattern: str) -> bool:
    """Whether the shell may take a pattern for a name. Brackets that were quoted, or match nothing, are plain text."""
    if "[" not in pattern:
        return fnmatchcase(name, pattern)
    # Python knows neither `[^a]` nor a class such as `[[:digit:]]`.
    known = re.sub(r"\[[^][]*\[:.*:\][^][]*\]", "*", pattern).replace("[^", "[!")
    return fnmatchcase(name, known) or fnmatchcase(name, pattern.replace("[", "[[]"))


def _chosen(stashes: Sequence[str], numbers: set[str]) -> Sequence[str]:
    """The stashes with these numbers. An empty one stands for all."""
    chosen = [commit for place, commit in enumerate(stashes) if {"", str(place)} & numbers]
    if len(chosen) > MAX_STASHES:
        raise SbxError(f"more than {MAX_STASHES} stashes may be dropped", "drop them one at a time, by number")
    return chosen
