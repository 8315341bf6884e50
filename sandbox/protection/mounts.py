"""Making the paths that a survey found read-only in a sandbox."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Container, Sequence
from functools import partial

from ...system.file_paths import ancestors, is_within, links_on_the_way
from ...system.os_errors import ignoring
from ..git import repository as repositories
from ..git.index import Index
from ..git.program import Git, GitError
from ..git.repository import Repository
from ..layout import Layout
from ..run_folder import RunFolder
from . import catalog
from .harmless import HarmlessSettings
from .placeholders import Placeholders, ignore_pattern
from .private_config import PrivateConfig
from .survey import Found, Role, Survey

# Each mount slows the start, and a sandbox may have 1,000 in all. A repository needs three, and its settings a few.
MAX_MOUNTS = 500
_CONFIG_COPIES = "/run/sbx-git"
_CANNOT_BE_MADE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ELOOP)


class ProtectedMounts:
    """The mounts that protect one run's paths.

    `links` are the paths that must be covered with a link, each with the link's text. `mounted` are all that are
    protected, and `left_out` those for which no mount was left. Paths `named` as workspaces stay writable.
    `ignore_patterns` match the placeholders that lie in no repository.
    """

    def __init__(self, git: Git | None, layout: Layout, run_folder: RunFolder, named: Container[str]) -> None:
        self.links: dict[str, str] = {}
        self.configs: list[PrivateConfig] = []
        self.mounted: list[str] = []
        self.left_out: list[str] = []
        self.ignore_patterns: list[str] = []
        self._git, self._layout, self._run_folder, self._named = git, layout, run_folder, named
        self._guarded: set[str] = set()
        self._copies = ""

    def add(self, survey: Survey, known: Sequence[Repository]) -> None:
        """`known` are the repositories in which git must not notice the placeholders."""
        tracked = {path for repository in known for path in self._tracked_but_missing(survey, repository)}
        with self._run_folder.placeholders() as placeholders:
            placeholders.share(self._layout.shows)
            for spelt, found in survey.found.items():
                if found.access == catalog.REPORTED:
                    continue
                # Git would take a placeholder for the new content of a file that the user has deleted.
                wanted = found._replace(placeholder=None) if spelt in tracked else found
                self._protect(spelt, wanted, placeholders, known)

    def _protect(self, spelt: str, found: Found, placeholders: Placeholders, known: Sequence[Repository]) -> None:
        path = os.path.realpath(spelt)
        links = {link: text for link, text in links_on_the_way(spelt).items() if self._is_open(link)}
        is_wanted = os.path.lexists(path) or found.placeholder is not None
        # A private folder may lie in one that has just been made read-only.
        is_open = self._is_open(path) or (found.access == catalog.PRIVATE and os.path.dirname(path) in self.mounted)
        if not links and not (is_wanted and is_open):
            return
        if len(self.mounted) >= MAX_MOUNTS:
            self.left_out.append(spelt)
            return
        # A link that is covered with its like cannot be pointed elsewhere.
        for link, text in links.items():
            self._cover_with_link(link, text)
        if not (is_wanted and is_open):
            return
        if not os.path.lexists(path):
            with ignoring(*_CANNOT_BE_MADE):
                placeholders.make(path, None if found.placeholder == catalog.FOLDER else found.placeholder)
                self._hide_from_git(path, placeholders, known)
        if os.path.exists(path):
            self._mount(path, found)
        elif self._is_open(obstacle := next(filter(os.path.exists, ancestors(path)))):
            # The sandbox could clear away the file, or open the closed folder, that kept the placeholder out.
            self._mount(obstacle, Found(Role.SETTINGS))

    def _is_open(self, path: str) -> bool:
        return self._layout.kind(path) == "write" and path not in self._named

    def _mount(self, path: str, found: Found) -> None:
        if found.role is Role.REPOSITORY_CONFIG and self._git and os.path.isfile(path):
            self._cover_with_link(path, self._copy_config(self._git, path))
            return
        if found.access == catalog.PRIVATE and os.path.isdir(path):
            copy = self._run_folder.make("private")
            shutil.copytree(path, copy, symlinks=True, ignore=partial(_not_copied, self._layout), dirs_exist_ok=True)
            self._layout.own(path, "--bind", copy)
        else:
            self._layout.share(path, "read")
        self.mounted.append(path)

    def _cover_with_link(self, path: str, text: str) -> None:
        self._layout.own_already(path)
        self.links[path] = text
        self.mounted.append(path)

    def _copy_config(self, git: Git, path: str) -> str:
        """Gives the path at which the sandbox sees the copy."""
        if not self._copies:
            self._copies = self._run_folder.make("configs")
            self._layout.own(_CONFIG_COPIES, "--bind", self._copies)
        name = f"config-{len(self.configs)}"
        self._guarded.add(os.path.dirname(path))
        harmless, scratch = HarmlessSettings(self._layout, self._guarded), self._run_folder.make("draft")
        self.configs.append(PrivateConfig(git, path, f"{self._copies}/{name}", scratch, harmless))
        return f"{_CONFIG_COPIES}/{name}"

    def _tracked_but_missing(self, survey: Survey, repository: Repository) -> list[str]:
        missing = [
            os.path.relpath(path, repository.top)
            for path, found in survey.found.items()
            if found.placeholder not in (None, catalog.FOLDER) and _is_in_tree(path, repository)
            if not os.path.lexists(path)
        ]
        if not missing or self._git is None:
            return []
        try:
            entries = Index(self._git, repository, self._run_folder.make("index")).read(*missing)
        except GitError:
            # Git commits nothing from an index that it cannot read.
            return []
        return [f"{repository.top}/{name}" for name in entries]

    def _hide_from_git(self, path: str, placeholders: Placeholders, known: Sequence[Repository]) -> None:
        top = repositories.top_of(os.path.dirname(path))
        if top is None and os.path.isfile(path):
            roots = (folder for folder in ancestors(path) if folder in self._named)
            self.ignore_patterns += [ignore_pattern(os.path.relpath(path, root)) for root in roots]
        for repository in known:
            if repository.top == top and _is_in_tree(path, repository):
                placeholders.exclude(repository.common, os.path.relpath(path, top))


def _is_in_tree(path: str, repository: Repository) -> bool:
    return is_within(path, repository.top) and not is_within(path, repository.dot_git)


def _not_copied(layout: Layout, folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not layout.shows(f"{folder}/{name}")]
