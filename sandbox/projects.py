"""All that a run does for the projects in its workspaces: before the start, while the command runs, and after it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Protocol

from ..policy.errors import SbxError
from ..policy.text import printable
from ..store.log import writer as log_writer
from ..store.sandboxes import Sandbox
from ..store.snapshot import Snapshot
from ..system import real_paths
from ..system.file_paths import is_within
from ..system.trusted_programs import find_program
from .git.index import Index
from .git.mounts import RepositoryMounts
from .git.program import Git, Setting, config_text
from .linux.launch import Plan
from .linux.stage import StagingArea
from .protection.link_mounts import cover_with_links
from .protection.mounts import MAX_MOUNTS, ProtectedMounts
from .protection.renewal import Renewal
from .protection.report import Baseline
from .protection.survey import MAX_NAMES, Survey
from .protection.tracked import TrackedFiles
from .run_folder import RunFolder
from .workspaces import MountJudge, Workspace, writable_paths

_POLL_SECONDS = 0.2
_GLOBAL_IGNORES = ".config/git/ignore"
# A run that protects nothing looks only for repositories with worktrees, which is not worth a long wait.
_QUICK_SEARCH_NAMES = 5000


class Follower(Protocol):
    """Something that is kept up to date while the command runs, and may have a word for the user afterwards."""

    def follow(self) -> None: ...
    def report(self) -> Iterator[str]: ...


class Projects:
    """The repositories of one run, and the paths in its workspaces that the host would execute.

    Making one adds to the plan's layout and home files. As `stack` unwinds, `warn` is told of changes.
    With `protect` left at None, only the git folders that the user did not name are protected.
    """

    def __init__(
        self,
        stack: ExitStack,
        snapshot: Snapshot,
        sandbox: Sandbox,
        workspaces: Sequence[Workspace],
        plan: Plan,
        warn: Callable[[str], object],
        *,
        protect: bool | None,
    ) -> None:
        self._stack, self._plan, self._warn = stack, plan, warn
        self.run_folder = RunFolder(stack)
        self._home = os.path.realpath(os.path.expanduser("~"))
        self._folders = list(filter(os.path.isdir, writable_paths(workspaces)))
        program = find_program("git", self._folders)
        self.git = Git(program) if program else None
        self._followers: list[Follower] = []
        self._failures: dict[Follower, str] = {}
        self._repositories: RepositoryMounts | None = None
        self._baseline: Baseline | None = None
        self._renewal = Renewal((), {})
        self._protects_all = bool(protect)
        self._protected = ProtectedMounts(self.git, plan.layout, self.run_folder, {one.path for one in workspaces})
        if self.git:
            self._add_repositories(self.git, MountJudge(snapshot.engine, sandbox.subject, self._home), workspaces)
        has_added = self._repositories and any(one.writable for one in self._repositories.added)
        if protect or (protect is None and has_added):
            self._protect()

    def repository_settings(self) -> list[Setting]:
        """The settings in the config of each repository that a workspace belongs to."""
        known = self._repositories.repositories if self._repositories else []
        return [setting for one in known if self.git for setting in self.git.settings(f"{one.common}/config")]

    def install(self, stage: StagingArea) -> None:
        cover_with_links(stage, self._protected.links)

    def begin(self, first_pid: int) -> None:
        """Call this once the sandbox is built, with the host's ID of its process 1."""
        self._renewal.first_pid = first_pid
        self._stack.callback(self._report)
        if self._followers:
            ended = threading.Event()
            thread = threading.Thread(target=self._follow, args=(ended,), name="projects", daemon=True)
            thread.start()
            self._stack.callback(thread.join)
            self._stack.callback(ended.set)

    def _add_repositories(self, git: Git, judge: MountJudge, workspaces: Sequence[Workspace]) -> None:
        self._repositories = mounts = RepositoryMounts(git, self._plan.layout, judge, self.run_folder)
        mounts.add(workspaces, self._plan.folder)
        survey = Survey(None, self._home)
        for repository in mounts.repositories:
            survey.add_repository(repository)
        for folder in self._folders:
            survey.search(folder, _QUICK_SEARCH_NAMES)
        mounts.spare_other_worktrees(survey.git_folders)
        if judge.events and not log_writer.append(judge.events):
            self._warn("the log cannot be written, so the repository's mounts are not in it; try: sbx doctor")
        for warning in mounts.warnings:
            self._warn(warning)
        self._followers += mounts.copies
        files = self._plan.home_files
        files[".gitconfig"] = files.get(".gitconfig", "") + config_text(mounts.settings)

    def _protect(self) -> None:
        survey, known = self._survey(), self._repositories.repositories if self._repositories else []
        self._protected.add(survey, known)
        self._followers += self._protected.configs
        self._baseline = Baseline(self.git, self._plan.layout, survey)
        self._renewal = Renewal(self._protected.mounted, self._protected.links)
        self._stack.callback(self._renewal.close)
        self._followers.append(self._renewal)
        for repository in known:
            if self.git:
                index = Index(self.git, repository, self.run_folder.make("index"))
                self._followers.append(TrackedFiles(index, repository, self._protected.mounted, self._renewal.lost))
        # These keep the placeholders out of a repository that is made during the run.
        if patterns := self._protected.ignore_patterns:
            files = self._plan.home_files
            files[_GLOBAL_IGNORES] = "\n".join([files.get(_GLOBAL_IGNORES, ""), *patterns, ""])
        for folder in survey.unfinished:
            self._warn(f"hooks and settings deep in {folder} stay writable, as it has more than {MAX_NAMES:,} files")
        if left_out := self._protected.left_out:
            self._warn(
                f"{printable(left_out[0], 300)} and {len(left_out) - 1} more hooks and settings stay writable, as "
                f"only {MAX_MOUNTS} can be protected; try: a smaller workspace"
            )

    def _survey(self) -> Survey:
        survey = Survey(self.git, self._home)
        known = self._repositories.repositories if self._repositories else []
        for repository in known:
            survey.add_repository(repository)
        if not self._protects_all:
            added = [one.path for one in self._repositories.added] if self._repositories else []
            survey.found = {path: one for path, one in survey.found.items() if any(is_within(path, a) for a in added)}
            return survey
        tops = [repository.top for repository in known]
        for folder in (self._plan.folder, *self._folders):
            # `git clone URL .` and the tools that begin a project want an empty folder to be empty.
            if (is_within(self._plan.folder, folder) or folder in tops) and real_paths.children(folder):
                survey.add_project(folder)
        for folder in self._folders:
            survey.search(folder)
        return survey

    def _follow(self, ended: threading.Event) -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(_POLL_SECONDS)
            for follower in self._followers:
                try:
                    follower.follow()
                except (SbxError, OSError) as error:
                    self._failures[follower] = printable(str(error), 500)
                else:
                    self._failures.pop(follower, None)

    def _report(self) -> None:
        reports = [text for follower in self._followers for text in follower.report()]
        changes = self._baseline.changes(self._survey(), self._renewal.lost) if self._baseline else ()
        for text in (*self._failures.values(), *reports, *changes):
            self._warn(text)
