"""Adding to a sandbox the repositories that its workspaces belong to, and keeping other worktrees from harm."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from shlex import quote

from ...policy.errors import SbxError
from ...policy.text import printable
from ...store import files, paths
from ...system import real_paths
from ...system.file_paths import is_within
from ..layout import Layout
from ..mount_decision import is_reserved
from ..mount_plan import private_paths, screen_added
from ..run_folder import RunFolder
from ..workspaces import MountJudge, Workspace
from . import repository as repositories
from .index import Index
from .outside_files import OutsideFiles
from .program import Git, Setting
from .repository import Repository, UnconfirmedError

# `git gc` would try to shorten the other worktrees' reflogs, which are read-only, and stop there.
_SPARE_REFLOGS = [("gc.reflogExpire", "never"), ("gc.reflogExpireUnreachable", "never")]
# A copy has the size and the time of the file that it stands for, but another inode.
_ACCEPT_COPIES = [("core.checkStat", "minimal"), ("core.trustctime", "false")]


class RepositoryMounts:
    """The mounts that git needs beyond the workspaces.

    `repositories` are those in which git works, and `added` the git folders that the user did not name. `settings` are
    for the sandbox's global git config.
    """

    def __init__(self, git: Git, layout: Layout, judge: MountJudge, run_folder: RunFolder) -> None:
        self.repositories: list[Repository] = []
        self.added: list[Workspace] = []
        self.copies: list[OutsideFiles] = []
        # Seen from inside, a worktree that the host adds during the run has lost its folder.
        self.settings: list[Setting] = [("gc.worktreePruneExpire", "never")]
        self.warnings: list[str] = []
        self._git, self._layout, self._judge, self._run_folder = git, layout, judge, run_folder

    def add(self, workspaces: Sequence[Workspace], start: str) -> None:
        """A read-only workspace is often data from a larger repository, so it counts only if the run `start`s there."""
        by_top: dict[str, list[Workspace]] = {}
        for workspace in workspaces:
            is_worked_in = workspace.writable or is_within(start, workspace.path)
            if is_worked_in and os.path.isdir(workspace.path) and (top := self._top_of(workspace)):
                by_top.setdefault(top, []).append(workspace)
        # Of two worktrees of one repository, the writable one decides how it is mounted.
        for top, parts in sorted(by_top.items(), key=lambda item: not any(one.writable for one in item[1])):
            try:
                self._add_repository(top, any(one.writable for one in parts), workspaces)
            except SbxError as error:
                remedy = f"; {error.remedy}" if error.remedy else ""
                self.warnings.append(printable(f"git will not work in {parts[0].path}: {error}{remedy}", 2000))

    def spare_other_worktrees(self, git_folders: Iterable[str]) -> None:
        """Make read-only what these repositories keep for each worktree that the sandbox may not write."""
        for common in git_folders:
            for folder in repositories.worktree_folders(common):
                dot_git = repositories.pointer(f"{folder}/gitdir")
                if self._layout.kind(folder) == "write" and dot_git and not self._is_in_use(folder, dot_git):
                    self._layout.share(folder, "read")
                    self._mark_as_present(folder, dot_git)
                    self.settings += [one for one in _SPARE_REFLOGS if one not in self.settings]
        for copies in self.copies:
            copies.fill(self._layout)

    def _top_of(self, workspace: Workspace) -> str | None:
        top = repositories.top_of(workspace.path)
        # A repository of the whole home folder holds dotfiles, and is not the project's. Git ignores another user's.
        if top is None or is_within(self._judge.home, top) or is_reserved(top) or not _is_ours(f"{top}/.git"):
            return None
        # A sandbox could delete its `.git`, to be given the repository around it at the next start.
        record = paths.state_path("inner-repositories", hashlib.sha256(os.fsencode(workspace.path)).hexdigest())
        if top == workspace.path:
            if repositories.top_of(os.path.dirname(top)) and not files.exists(record):
                files.write_atomic(record, os.fsencode(top))
        elif files.exists(record) and not self._layout.shows(top):
            self.warnings.append(
                f"{workspace.path} had a repository of its own, so the one around it is not mounted; "
                f"to use that, add --workspace {quote(top)}"
            )
            return None
        return top

    def _add_repository(self, top: str, writable: bool, workspaces: Sequence[Workspace]) -> None:
        claimed = repositories.claimed_at(top)
        if any(is_within(claimed.common, one.path) for one in workspaces) and self._layout.shows(top):
            self.repositories.append(claimed)
            return
        try:
            repository = repositories.confirmed_at(self._git, top)
        except UnconfirmedError as error:
            remedy = (
                f"if it is yours, try `git worktree repair`, or add --workspace . --workspace {quote(error.target)}"
            )
            raise SbxError(str(error), remedy) from None
        if not repositories.is_git_folder(repository.common):
            return
        for private in private_paths(self._judge.home):
            if is_within(repository.common, private):
                raise SbxError(f"its repository lies in {private}, which is kept from sandboxes")
        self._judge.admit(Workspace(repository.common, repository.common, writable=False))
        if borrowed := real_paths.read(f"{repository.common}/objects/info/alternates"):
            other = os.path.realpath(os.path.join(repository.common, "objects", os.fsdecode(borrowed).split("\n")[0]))
            if not self._layout.shows(other):
                remedy = f"add --workspace . --workspace {quote(other + ':ro')}"
                raise SbxError(f"its repository borrows objects from {other}", remedy)
        if not self._layout.shows(top):
            writable &= self._copy_outside_files(repository)
        if not any(is_within(repository.common, one.path) for one in (*workspaces, *self.added)):
            self._share(repository, writable)
        self.repositories.append(repository)

    def _share(self, repository: Repository, writable: bool) -> None:
        folder = Workspace(repository.common, repository.common, writable)
        if writable:
            try:
                self._judge.admit(folder)
            except SbxError as error:
                self.warnings.append(f"git can read but not commit in {repository.top}: {error}")
                folder = folder._replace(writable=False)
        self._layout.share(folder.path, "write" if folder.writable else "read")
        self.added.append(folder)
        self._keep_spelling(repository)
        if repository.is_linked:
            # These are the main worktree's. A linked one has its own, in its own git folder.
            self._layout.hide(f"{repository.common}/modules")
            for path in (f"{repository.common}/HEAD", f"{repository.common}/index"):
                if os.path.isfile(path) and not os.path.islink(path):
                    self._layout.share(path, "read")
        screen_added(folder, self._layout, self._judge)

    def _keep_spelling(self, repository: Repository) -> None:
        """The `.git` file may name the git folder by a path that has links in it."""
        if content := real_paths.read(repository.dot_git):
            spelt = os.fsdecode(content).removeprefix("gitdir: ").rstrip("\r\n")
            self._layout.keep_links(os.path.join(repository.top, spelt))

    def _copy_outside_files(self, repository: Repository) -> bool:
        """Mount the copies in the place of the top folder. False if there are none, so nothing may be committed."""
        top = repository.top
        # The history holds the whole tree, so to mount it is to let all of that be read.
        self._judge.admit(Workspace(top, top, writable=False))
        index = Index(self._git, repository, self._run_folder.make("index"))
        copies = OutsideFiles(index, top, self._run_folder.make("tracked"))
        if denied := copies.denied(self._judge, self._layout):
            raise SbxError(f"its repository holds {printable(denied)}, which is kept from this sandbox")
        self._layout.own_read_only(top, copies.folder)
        if not os.path.isdir(repository.dot_git):
            self._layout.share(repository.dot_git, "read")
        try:
            copies.fill(self._layout)
        except SbxError as error:
            self.warnings.append(
                f"git can read but not commit in {top}, and files outside the workspace look deleted: {error}; "
                f"to commit, use --workspace {quote(top)}"
            )
            return False
        self.copies.append(copies)
        self.settings += _ACCEPT_COPIES
        return True

    def _is_in_use(self, folder: str, dot_git: str) -> bool:
        is_ours = any(repository.git_folder == folder for repository in self.repositories)
        return is_ours or self._layout.kind(dot_git) == "write"

    def _mark_as_present(self, folder: str, dot_git: str) -> None:
        """Git prunes a worktree whose `.git` is missing. An empty one keeps it from trying, and from complaining."""
        is_free = self._layout.kind(dot_git) in (None, "own") and not is_reserved(dot_git)
        if is_free and os.path.basename(dot_git) == ".git" and repositories.pointer(dot_git, b"gitdir: ") == folder:
            empty = Path(self._run_folder.make("worktree"), ".git")
            empty.touch()
            top = os.path.dirname(dot_git)
            if top in self._layout or self._layout.places_within(top):
                self._layout.own_read_only(dot_git, str(empty))
            else:
                # The whole folder is read-only, or work that is put there would vanish with the sandbox.
                self._layout.own_read_only(top, str(empty.parent))


def _is_ours(path: str) -> bool:
    return os.lstat(path).st_uid == os.geteuid()
