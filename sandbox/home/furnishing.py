"""All that a run does for its home folder: before the start, while the command runs, and after it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...guard.integrations import hook_status
from ...guard.integrations.agents import all_agents
from ...policy.git_confinement import Confinement
from ...store import files, homes, sandboxes
from ...store.sandboxes import Sandbox, split_workspace
from ...store.snapshot import Snapshot
from ..agents.hooks import put_hook
from ..agents.host_files import HostFiles
from ..agents.login import SharedLogin
from ..agents.record import SandboxRecord
from ..agents.settings import fill
from ..install_guard import agents_present
from ..linux.launch import Plan
from ..mount_decision import state_folders
from ..mount_plan import logins
from ..workspaces import MountJudge, Workspace, writable_paths
from .draft import HomeDraft
from .following import follow_host

if TYPE_CHECKING:
    from ..agents.start import AgentStart

# Where a sandbox sees the shared login of an agent that can keep it apart.
_LOGIN_FOLDER = "/run/sbx-login"


class Furnishing:
    """The home of one run, with the agents' files in it. Making one adds to the plan's layout and variables."""

    def __init__(
        self,
        snapshot: Snapshot,
        sandbox: Sandbox,
        workspaces: Sequence[Workspace],
        plan: Plan,
        start: AgentStart | None,
        *,
        is_kept: bool,
    ) -> None:
        self._sandbox, self._plan = sandbox, plan
        kept = os.path.realpath(files.make_private(homes.home_of(sandbox.name))) if is_kept else None
        self.draft = HomeDraft(plan.variables["HOME"], kept, plan.layout)
        follow_host(self.draft, plan.home_files)
        self._host = _host_files(snapshot, sandbox, workspaces)
        self._login = self._share_login(start) if start else None
        self.warnings: list[str] = []
        if start:
            folders = [one.path for one in workspaces if os.path.isdir(one.path)]
            projects = list(dict.fromkeys([plan.folder, *folders]))
            lasts = is_kept and sandboxes.base_name(sandbox.name) == sandbox.name
            confinement = Confinement(snapshot.engine.policies_for(sandbox.subject))
            start.fill_home(self.draft, self._host, plan.variables, projects, confinement, home_lasts=lasts)
            self.warnings += start.host_warnings(snapshot, sandbox.name, plan.variables)
        self._put_hooks(start)
        self.warnings += self._host.warnings

    def protect_hosts_settings(self) -> None:
        """Make the host's own agent settings read-only where a workspace holds them, as a dotfiles repository does."""
        for agent in all_agents():
            record = SandboxRecord(agent)
            paths = [record.path(one.name, os.environ) for one in record.settings if not one.moves_with_folder]
            for path in map(os.path.realpath, [*paths, *(agent.hook_paths() if agent.has_hook else ())]):
                if self._plan.layout.kind(path) == "write" and os.path.isfile(path):
                    self._plan.layout.share(path, "read")

    @contextmanager
    def while_running(self, warn: Callable[[str], object]) -> Iterator[Callable[[], None]]:
        """Give what to call once the sandbox is forked and its home is ready."""
        if self._login is None:
            yield lambda: None
            return
        try:
            with self._login.following() as thread:
                yield thread.start
        finally:
            for warning in self._login.warnings:
                warn(warning)

    def _share_login(self, start: AgentStart) -> SharedLogin | None:
        login, variables = start.record.login, self._plan.variables
        if login is None or not self.draft.holds(path := start.record.path(login.file, variables)):
            return None
        keys = start.keys(variables)
        with_key = fill(dict(login.with_key), {"key": variables[keys[0].variable]}) if keys else {}
        if self.draft.kept is None:
            if with_key:
                self.draft.write(path, json.dumps(with_key))
            return None
        shared = SharedLogin(start.agent.name, login, self._sandbox.name, self.draft.name(path))
        shared.sync()
        start.has_login = shared.exists()
        if keys and start.has_login:
            name = keys[0].variable
            start.notes.append(f"{start.agent.name} may use {name} in place of your login; to avoid that: -e {name}=")
        if with_key:
            shared.set_aside(with_key)
            return None
        if login.folder_variable:
            self._plan.layout.own(_LOGIN_FOLDER, "--bind", shared.folder)
            variables.setdefault(login.folder_variable, _LOGIN_FOLDER)
        return shared

    def _put_hooks(self, start: AgentStart | None) -> None:
        plan = self._plan
        path = plan.variables["PATH"].split(os.pathsep)
        for agent in agents_present(plan.layout, path, plan.command[0]):
            is_started = start is not None and start.agent.name == agent.name
            self.warnings += put_hook(agent, self.draft, self._host, plan.layout, plan.variables, is_started=is_started)
            if is_started or start is None:
                arguments = plan.command[1:] if is_started else ()
                problems = hook_status.problems_at_start(agent, plan.folder, arguments, plan.variables)
                self.warnings += [f"{problem}; try: {problem.remedy}" for problem in problems]
        if start and not start.agent.has_hook:
            start.notes.append(f"{start.agent.name} has no hooks, so only the shims guard its commands")


def _host_files(snapshot: Snapshot, sandbox: Sandbox, workspaces: Sequence[Workspace]) -> HostFiles:
    home = os.path.realpath(os.path.expanduser("~"))
    stored = (split_workspace(text) for other in snapshot.sandboxes.values() for text in other.workspaces)
    writable = [*writable_paths(workspaces), *(os.path.realpath(path) for path, is_writable in stored if is_writable)]
    is_denied = MountJudge(snapshot.engine, sandbox.subject, home).denies
    return HostFiles([*logins(home), *state_folders()], is_denied, writable)
