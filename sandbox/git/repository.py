"""Finding the repository that a folder belongs to, without believing what an earlier sandbox may have written."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from ...policy.errors import SbxError
from ...system import real_paths
from ...system.file_paths import ancestors, is_within
from .program import Git

# Submodules' git folders lie under their names, which may have several parts.
_MAX_MODULE_DEPTH = 16


class Repository(NamedTuple):
    """A working tree's `top` folder, its git folder, and the folder that all its worktrees share, as real paths."""

    top: str
    git_folder: str
    common: str

    @property
    def dot_git(self) -> str:
        return os.path.join(self.top, ".git")

    @property
    def is_linked(self) -> bool:
        return self.git_folder != self.common

    @property
    def config_files(self) -> tuple[str, str]:
        return f"{self.common}/config", f"{self.git_folder}/config.worktree"


class UnconfirmedError(SbxError):
    """A `.git` that leads to `target`, where nothing confirms that the two belong together."""

    def __init__(self, dot_git: str, target: str) -> None:
        super().__init__(f"{dot_git} leads to {target}, which does not name it as a worktree or submodule")
        self.target = target


def top_of(folder: str) -> str | None:
    """The nearest folder with a `.git`, from this one upwards."""
    return next((top for top in (folder, *ancestors(folder)) if os.path.lexists(f"{top}/.git")), None)


def claimed_at(top: str) -> Repository:
    """Where git would look for the repository of a folder that has a `.git`. Never mount what this says."""
    git_folder = pointer(f"{top}/.git", b"gitdir: ") or os.path.realpath(f"{top}/.git")
    return Repository(top, git_folder, pointer(f"{git_folder}/commondir") or git_folder)


def confirmed_at(git: Git, top: str) -> Repository:
    """The repository of a folder that has a `.git`. One that lies elsewhere must name this folder as its own."""
    repository = claimed_at(top)
    if is_within(repository.git_folder, top) and is_within(repository.common, top):
        return repository
    is_apart = not is_within(repository.git_folder, top) and is_git_folder(repository.common)
    if is_apart and (_has_worktree(repository) if repository.is_linked else _has_submodule(git, repository)):
        return repository
    raise UnconfirmedError(repository.dot_git, repository.common)


def is_git_folder(path: str) -> bool:
    return all(os.path.lexists(f"{path}/{name}") for name in ("HEAD", "objects", "refs"))


def pointer(path: str, prefix: bytes = b"") -> str | None:
    """The real path that one of git's one-line files names, such as `.git`, `commondir` or `gitdir`."""
    content = real_paths.read(os.path.realpath(path), 8192)
    if not content or not content.startswith(prefix) or b"\0" in content:
        return None
    text = os.fsdecode(content.removeprefix(prefix).rstrip(b"\r\n"))
    return os.path.realpath(os.path.join(os.path.dirname(path), text))


def worktree_folders(common: str) -> list[str]:
    """The git folders of a repository's linked worktrees."""
    return _folders_in(f"{common}/worktrees")


def git_folders_in(git_folder: str) -> Iterator[str]:
    """A git folder, and within it those of its worktrees and submodules, and of theirs."""
    yield git_folder
    for inner in (*worktree_folders(git_folder), *_module_folders(f"{git_folder}/modules", _MAX_MODULE_DEPTH)):
        yield from git_folders_in(inner)


def _module_folders(folder: str, depth: int) -> Iterator[str]:
    for inner in _folders_in(folder) if depth else ():
        yield from [inner] if is_git_folder(inner) else _module_folders(inner, depth - 1)


def _folders_in(folder: str) -> list[str]:
    entries = [] if os.path.islink(folder) else real_paths.children(folder)
    return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]


def _has_worktree(repository: Repository) -> bool:
    """`git worktree add` records the new `.git` file inside the repository, which a sandbox elsewhere cannot do."""
    return (
        os.path.dirname(repository.git_folder) == f"{repository.common}/worktrees"
        and pointer(f"{repository.git_folder}/gitdir") == repository.dot_git
    )


def _has_submodule(git: Git, repository: Repository) -> bool:
    """A submodule's git folder lies in that of the repository around it, and names the working tree in its config."""
    outer = top_of(os.path.dirname(repository.top))
    if outer is None or not is_within(repository.git_folder, f"{confirmed_at(git, outer).git_folder}/modules"):
        return False
    settings = dict(setting for file in repository.config_files for setting in git.settings(file))
    return os.path.realpath(os.path.join(repository.git_folder, settings.get("core.worktree", ""))) == repository.top
