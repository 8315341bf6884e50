"""Finding the paths from which the host takes programs to run."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections import deque
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ...system import real_paths
from ..git import repository as repositories
from ..git.program import Git, is_true
from ..git.repository import Repository
from ..git.settings import user_config_files
from . import catalog

# A workspace is searched from its top down, and this many names take about a tenth of a second.
MAX_NAMES = 100_000


class Role(Enum):
    """What a path is to the host."""

    # An agent's or an editor's settings, or a program that a hook links to.
    SETTINGS = auto()
    HOOKS = auto()
    # The config file that `git config` and `git remote` write.
    REPOSITORY_CONFIG = auto()
    # Any other file that git reads settings from.
    CONFIG = auto()
    # A `.git` or `commondir` file, which says where the hooks and the config are.
    POINTER = auto()


class Found(NamedTuple):
    """A path that the host acts on, if it exists. `access` and `placeholder` are as in config/protected.toml."""

    role: Role
    access: str = catalog.READ_ONLY
    placeholder: str | None = None


class Survey:
    """One search. `found` has the paths as the host would spell them, links and all, and with missing ones too.

    `git_folders` are all that were met. `unfinished` are the workspaces that were too large to search to the bottom.
    """

    def __init__(self, git: Git | None, home: str) -> None:
        self.found: dict[str, Found] = {}
        self.git_folders: list[str] = []
        self.unfinished: list[str] = []
        self._git, self._home = git, home
        self._seen: set[tuple[str, str]] = set()

    def add_project(self, folder: str) -> None:
        """A folder in which the user starts agents and editors, so that settings which it lacks count too."""
        for listed in catalog.shipped().listed if folder != self._home else ():
            if listed.placeholder is not None:
                self.found[f"{folder}/{listed.path}"] = Found(Role.SETTINGS, listed.access, listed.placeholder)

    def search(self, workspace: str, max_names: int = MAX_NAMES) -> None:
        shipped, folders, seen = catalog.shipped(), deque([workspace]), 0
        while folders and seen < max_names:
            entries = real_paths.children(folder := folders.popleft())
            names = {entry.name for entry in entries}
            seen += len(names)
            if names >= {"HEAD", "objects", "refs"} or names >= {"HEAD", "commondir"}:
                self._add_git_folders(folder, folder)
                if folder != workspace:
                    continue
            if ".git" in names:
                self.add_repository(repositories.claimed_at(folder))
            # In the home folder, these names hold the agents' own state, which they must be able to write.
            if folder != self._home:
                self._add_listed(folder, filter(shipped.first_names.match, names))
            inner = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
            folders += (entry.path for entry in inner if entry.name != ".git" and entry.name not in shipped.unsearched)
        if folders:
            self.unfinished.append(workspace)

    def add_repository(self, repository: Repository) -> None:
        if os.path.islink(repository.dot_git) or not os.path.isdir(repository.dot_git):
            self.found[repository.dot_git] = Found(Role.POINTER)
        self._add_git_folders(repository.common, repository.top)
        for file in (*repository.config_files, *user_config_files()):
            self._add_config(file, repository.top)

    def _add_listed(self, folder: str, names: Iterable[str]) -> None:
        for name in names:
            for listed in catalog.shipped().listed:
                first, slash, rest = listed.path.partition("/")
                if fnmatch.fnmatchcase(name, first):
                    start = f"{folder}/{name}{slash}"
                    for path in glob.glob(glob.escape(start) + rest) if "*" in rest else [start + rest]:
                        if listed.access == catalog.PRIVATE:
                            self.found[path] = Found(Role.SETTINGS, listed.access, catalog.FOLDER)
                        else:
                            self.found.setdefault(path, Found(Role.SETTINGS, listed.access))

    def _add_git_folders(self, outer: str, top: str) -> None:
        if outer in self.git_folders or not os.path.isdir(outer):
            return
        for folder in repositories.git_folders_in(outer):
            self.git_folders.append(folder)
            common = repositories.pointer(f"{folder}/commondir") or folder
            settings = dict(self._settings(f"{common}/config"))
            its_top = _top_of(folder, settings) or top
            # Were this file new, git would take hooks and config from the folder that it names.
            placeholder = "./\n" if _ignores_commondir(folder, settings) else None
            self.found[f"{folder}/commondir"] = Found(Role.POINTER, placeholder=placeholder)
            is_read = is_true(settings.get("extensions.worktreeconfig", ""))
            self.found[f"{folder}/config.worktree"] = Found(Role.CONFIG, placeholder="" if is_read else None)
            if common == folder:
                self.found[f"{folder}/config"] = Found(Role.REPOSITORY_CONFIG, placeholder="")
                self._add_hooks(f"{folder}/hooks")
            else:
                self.found[f"{folder}/gitdir"] = Found(Role.POINTER)
            for file in (f"{common}/config", f"{folder}/config.worktree"):
                self._add_config(file, its_top)

    def _add_config(self, file: str, top: str) -> None:
        """A config file, the files that it includes under any condition, and the hooks that it points to."""
        if (place := (os.path.realpath(file), top)) in self._seen:
            return
        self._seen.add(place)
        self.found.setdefault(file, Found(Role.CONFIG))
        for key, value in self._settings(file):
            if value and key == "core.hookspath":
                self._add_hooks(_path_from(top, value))
            elif value and key.endswith(".path") and key.startswith(("include.", "includeif.")):
                included = _path_from(os.path.dirname(file), value)
                self.found.setdefault(included, Found(Role.CONFIG, placeholder=""))
                self._add_config(included, top)

    def _add_hooks(self, folder: str) -> None:
        self.found.setdefault(folder, Found(Role.HOOKS, placeholder=catalog.FOLDER))
        for entry in real_paths.children(folder):
            if entry.is_symlink():
                self.found.setdefault(entry.path, Found(Role.SETTINGS))

    def _settings(self, file: str) -> Sequence[tuple[str, str]]:
        return self._git.settings(file) if self._git else []


def _path_from(folder: str, setting: str) -> str:
    return os.path.join(folder, os.path.expanduser(setting)).rstrip("/")


def _top_of(git_folder: str, settings: dict[str, str]) -> str | None:
    """The working tree that a linked worktree's or a submodule's git folder names."""
    if dot_git := repositories.pointer(f"{git_folder}/gitdir"):
        return os.path.dirname(dot_git)
    return os.path.realpath(os.path.join(git_folder, top)) if (top := settings.get("core.worktree")) else None


def _ignores_commondir(git_folder: str, settings: dict[str, str]) -> bool:
    """Whether a `commondir` that names its own folder changes nothing. It makes git pass over these two settings."""
    is_submodule = os.path.basename(git_folder) != ".git" and "/modules/" in git_folder
    return not is_true(settings.get("core.bare", "")) and (is_submodule or "core.worktree" not in settings)
