"""Reading a workspace's own repository, through a git folder of ours that has none of its settings."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from tempfile import mkdtemp

from ...policy.errors import SbxError
from ...system.file_paths import ancestors, is_within
from .plain_git import GitFailed, PlainGit
from .workspace import Sight
from .workspace_files import WorkspaceFiles

_MAX_INDEX_BYTES = 256 << 20
_MAX_TEXT_BYTES = 64 << 20
_OBJECT_ID = rb"[0-9a-f]{64}|[0-9a-f]{40}"


class Repository:
    """The repository of the working tree at `top`. If there is none that can be believed, it reads as an empty one.

    `scratch` is a private folder that the caller removes afterwards.
    """

    def __init__(self, git: PlainGit, top: str, scratch: str, sight: Sight) -> None:
        self.top = top
        self._git_folder, self._common = _git_folders(top, sight)
        self.exists = bool(self._common)
        self._scratch = mkdtemp(dir=scratch)
        is_sha256 = re.search(rb"(?im)^\s*objectformat\s*=\s*sha256", _read(self._common, "config"))
        self._git = git.make_folder(self._scratch, "sha256" if is_sha256 else "sha1")

    @cached_property
    def git(self) -> PlainGit:
        """A git that has a copy of the repository's index, and no objects."""
        for name in os.listdir(self._git_folder) if self.exists else ():
            is_index = name == "index" or name.startswith("sharedindex.")
            if is_index and (content := _read(self._git_folder, name, _MAX_INDEX_BYTES)):
                with open(f"{self._scratch}/{name}", "wb") as file:
                    file.write(content)
        return self._git

    def excludes(self) -> bytes:
        return _read(self._common, "info/exclude", 1 << 20)

    def head(self) -> str | None:
        """The commit that is checked out. None before the first one, or if the references are not kept as files."""
        target = _read(self._git_folder, "HEAD").strip()
        if target.startswith(b"ref: "):
            name = target.removeprefix(b"ref: ")
            target = _read(self._common, os.fsdecode(name.replace(b"\0", b""))).strip()
            if not target:
                packed = re.search(rb"(?m)^(\w+) " + re.escape(name) + b"$", _read(self._common, "packed-refs"))
                target = packed[1] if packed else b""
        return target.decode() if re.fullmatch(_OBJECT_ID, target) else None

    def stashes(self) -> list[str]:
        """The commit of each stash, the newest first."""
        if not self.exists or os.path.lexists(f"{self._common}/reftable"):
            raise SbxError("the repository's stashes cannot be read")
        log = _read(self._common, "logs/refs/stash")
        return [one.decode() for one in reversed(re.findall(rb"(?m)^\w+ (" + _OBJECT_ID + rb") ", log))]

    def worktrees(self) -> list[str]:
        """The top folders of the linked worktrees, of which each names this repository in turn."""
        folder = f"{self._common}/worktrees"
        names = os.listdir(folder) if self.exists and os.path.isdir(folder) else []
        tops = (os.path.dirname(_pointer(f"{folder}/{name}", "gitdir")) for name in names)
        return [top for top in tops if top and _git_folders(top, Sight())[1] == self._common]

    @contextmanager
    def objects(self) -> Iterator[PlainGit]:
        """A git that reads the repository's objects too. What it gave may be kept only if the block ends well.

        Git would follow a link among the objects, or a list of further stores, into another of the user's
        repositories. So it is given no list, there must be no link, and no folder may change while it reads.
        """
        store = f"{self._common}/objects"
        before = _object_folders(store)
        for name in before.keys() - {"."}:
            if not os.path.lexists(link := f"{self._scratch}/objects/{name}"):
                os.symlink(f"{store}/{name}", link)
        try:
            yield self.git
        except GitFailed:
            if os.path.lexists(f"{store}/info/alternates"):
                raise SbxError("the repository borrows objects from another", "git repack -a") from None
            raise
        after = _object_folders(store)
        if any(after.get(name) != stamp for name, stamp in before.items()):
            raise SbxError("the repository changed while it was read", "try again")


def _object_folders(store: str) -> dict[str, tuple[int, int]]:
    """The inode and the time of change of each folder that holds objects."""
    linked = SbxError("the repository's objects lie behind a link")
    if os.path.realpath(store) != store:
        raise linked
    stamps = {}
    for name in (".", *filter(re.compile(r"[0-9a-f]{2}|pack").fullmatch, os.listdir(store))):
        found = os.lstat(folder := f"{store}/{name}")
        stamps[name] = found.st_ino, found.st_ctime_ns
        with os.scandir(folder) as entries:
            if any(entry.is_symlink() for entry in entries):
                raise linked
    return stamps


def _git_folders(top: str, sight: Sight) -> tuple[str, str]:
    """A working tree's git folder, and the one that all its worktrees share. Both are empty if in doubt.

    A `.git` can be made to lead anywhere. One that leads out of the tree is believed only if it leads to the
    submodules of a repository around it, or to a place that names this tree as its worktree.
    """
    git_folder = _pointer(top, ".git", b"gitdir: ") or os.path.realpath(f"{top}/.git")
    common = _pointer(git_folder, "commondir") or git_folder
    if is_within(git_folder, top):
        is_believed = is_within(common, top)
    elif common != git_folder:
        is_its_worktree = os.path.dirname(git_folder) == f"{common}/worktrees"
        is_believed = is_its_worktree and _pointer(git_folder, "gitdir") == f"{top}/.git"
    else:
        outer = next((one for one in ancestors(top) if os.path.lexists(f"{one}/.git")), None)
        around = _git_folders(outer, sight)[0] if outer else ""
        is_believed = bool(around) and is_within(git_folder, f"{around}/modules")
    is_usable = is_believed and sight.shows(f"{common}/objects") and os.access(git_folder, os.R_OK | os.X_OK)
    return (git_folder, common) if is_usable and os.path.isdir(git_folder) else ("", "")


def _pointer(folder: str, name: str, prefix: bytes = b"") -> str:
    """The real path that one of git's one-line files names, or ""."""
    content = _read(folder, name, 8192)
    if not content or not content.startswith(prefix) or b"\0" in content:
        return ""
    return os.path.realpath(os.path.join(folder, os.fsdecode(content.removeprefix(prefix).rstrip(b"\r\n"))))


def _read(folder: str, name: str, limit: int = _MAX_TEXT_BYTES) -> bytes:
    with closing(WorkspaceFiles(folder)) as files:
        return (files.content(name, limit) if folder else None) or b""
