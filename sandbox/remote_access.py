"""How git and ssh in a sandbox reach servers and sign: stored tokens, known hosts and the filtered ssh agent."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ..credentials import index as secrets
from ..credentials.bindings import credentials
from ..policy.errors import SbxError
from ..store.sandboxes import Sandbox
from ..store.snapshot import Snapshot
from ..system import real_paths
from ..system.file_paths import is_within
from ..system.trusted_programs import find_program
from .git import remotes, repository, signing
from .git.program import Setting, config_text
from .git.settings import HostSettings
from .home.draft import HomeDraft
from .linux.launch import Plan
from .linux.stage import StagingArea
from .mount_decision import is_reserved
from .mount_plan import private_paths, screen_added
from .projects import Projects
from .ssh import client_settings
from .ssh.client_settings import SshHost
from .ssh.known_hosts import KnownHosts
from .toolchains.mounts import is_trusted
from .workspaces import MountJudge, Workspace, writable_paths

if TYPE_CHECKING:
    from .ssh.agent_server import AgentServer

_AGENT_FOLDER = "/run/sbx-ssh"
_SYSTEM_SSH_CONFIG = "/etc/ssh/ssh_config"
_START, _END = "# sbx: your known hosts, written again at each start", "# /sbx"
# ssh is started once for each.
_MAX_SSH_HOSTS = 16


class RemoteAccess:
    """The logins of one run. Making one adds to the plan and to the home. `warn` hears of refusals at the end."""

    def __init__(
        self,
        stack: ExitStack,
        snapshot: Snapshot,
        sandbox: Sandbox,
        workspaces: Sequence[Workspace],
        plan: Plan,
        warn: Callable[[str], object],
    ) -> None:
        self._stack, self._sandbox, self._workspaces, self._plan, self._warn = stack, sandbox, workspaces, plan, warn
        self._judge = MountJudge(snapshot.engine, sandbox.subject, os.path.realpath(os.path.expanduser("~")))
        self._hosts: list[SshHost] = []
        self._agent: AgentServer | None = None

    def add(self, projects: Projects, home: HomeDraft, *, ssh_agent: bool) -> None:
        settings = self._git_settings(projects)
        urls = remotes.remote_urls([*settings.of_repository, *projects.repository_settings()])
        self._hosts = self._ssh_hosts([remote.host for remote in remotes.ssh_remotes(urls)])
        known = client_settings.known_hosts(self._hosts, self._judge.denies)
        _write_known_hosts(home, known)
        keys = self._open_agent(projects, known) if ssh_agent else None
        stored, real_names = credentials(secrets.load(), self._sandbox.name), {h.alias: h.name for h in self._hosts}
        tokens = remotes.token_settings(stored, urls, real_names, leave_ssh=self._has_own_key())
        signed = signing.signing(settings, repository.top_of(self._plan.folder) or self._plan.folder, keys)
        if signed.notice:
            self._warn(signed.notice)
        if signing.is_set_by_repository(settings):
            self._plan.variables.setdefault("GIT_CONFIG_PARAMETERS", _parameters(signed.settings))
        files = self._plan.home_files
        files[".gitconfig"] = files.get(".gitconfig", "") + config_text(
            [*tokens, *signed.settings, *self._global_hooks(settings)]
        )

    def install(self, stage: StagingArea) -> None:
        """The aliases go into the system's file, as ~/.ssh/config is the sandbox's own."""
        if self._hosts and self._plan.layout.shows(system := os.path.realpath(_SYSTEM_SSH_CONFIG)):
            blocks = "".join(host.config_text(self._plan.layout.shows) for host in self._hosts)
            stage.replace(_SYSTEM_SSH_CONFIG, os.fsencode(f"{blocks}Host *\n") + (real_paths.read(system) or b""))

    def begin(self) -> None:
        """Call this once the sandbox is forked."""
        if self._agent:
            self._agent.start()
            self._stack.callback(self._report, self._agent)

    def _report(self, agent: AgentServer) -> None:
        for text in agent.report():
            self._warn(text)

    def _git_settings(self, projects: Projects) -> HostSettings:
        try:
            if projects.git and os.path.isdir(self._plan.folder):
                return HostSettings.read(projects.git, self._plan.folder)
        except SbxError as error:
            self._warn(f"your git settings for signing are not copied into the sandbox: {error}")
        return HostSettings([], [])

    def _global_hooks(self, settings: HostSettings) -> list[Setting]:
        """Hooks that the user has for every repository, such as a company's scan for secrets, run inside too."""
        if not (folder := os.path.expanduser(dict(settings.of_user).get("core.hookspath", ""))):
            return []
        layout, real = self._plan.layout, os.path.realpath(folder)
        if os.path.isabs(folder) and os.path.isdir(real) and not layout.shows(real):
            is_private = any(is_within(real, one) or is_within(one, real) for one in private_paths(self._judge.home))
            if is_private or is_reserved(real) or self._judge.denies(real) or not is_trusted(folder, layout):
                self._warn(f"your git hooks in {folder} do not run in the sandbox, which may not see that folder")
                return []
            layout.keep_links(folder)
            layout.share(real, "read")
            screen_added(Workspace(real, real, writable=False), layout, self._judge)
        return [("core.hooksPath", folder)]

    def _ssh_hosts(self, aliases: Sequence[str]) -> list[SshHost]:
        # To read its config, ssh runs the programs that `Match exec` names.
        if self._plan.layout.kind(os.path.realpath(os.path.expanduser(client_settings.USER_CONFIG))) == "write":
            return []
        ssh = find_program("ssh", writable_paths(self._workspaces))
        try:
            found = [client_settings.settings_for(ssh, one) for one in list(dict.fromkeys(aliases))[:_MAX_SSH_HOSTS]]
        except SbxError as error:
            self._warn(f"your ssh settings are not copied into the sandbox: {error}")
            return []
        return [host for host in found if host]

    def _has_own_key(self) -> bool:
        """Whether the user gave the sandbox a key, or a way to start ssh, and so means git to use ssh."""
        folder = os.path.realpath(os.path.expanduser("~/.ssh"))
        has_key = any(is_within(workspace.path, folder) for workspace in self._workspaces)
        return has_key or not {"GIT_SSH", "GIT_SSH_COMMAND"}.isdisjoint(self._plan.variables)

    def _open_agent(self, projects: Projects, known: KnownHosts) -> list[bytes]:
        """Gives the public keys that the user's agent holds."""
        from .ssh import agent_server
        from .ssh.logins import LoginJudge

        if not (agent := os.environ.get("SSH_AUTH_SOCK")):
            raise SbxError(
                "--ssh-agent needs an ssh agent, and SSH_AUTH_SOCK is not set", 'eval "$(ssh-agent)"; ssh-add'
            )
        if not (keys := agent_server.keys_of(agent)):
            self._warn("your ssh agent holds no key; try: ssh-add")
        folder, name = projects.run_folder.make("ssh"), self._sandbox.name
        self._agent = agent_server.AgentServer(folder, agent, name, LoginJudge(name, known))
        self._plan.layout.own_read_only(_AGENT_FOLDER, folder)
        self._plan.variables["SSH_AUTH_SOCK"] = f"{_AGENT_FOLDER}/{agent_server.SOCKET_NAME}"
        return keys


def _write_known_hosts(home: HomeDraft, known: KnownHosts) -> None:
    """What a sandbox has added in a kept home stays. What the user has since removed goes."""
    path = f"{home.path}/.ssh/known_hosts"
    before = home.read_text(path)
    own = re.sub(f"(?s){_START}\n.*?{_END}\n", "", before)
    lines = list(known.lines())
    if (text := "\n".join([_START, *lines, _END, own]) if lines else own) != before:
        home.write(path, text)


def _parameters(settings: Sequence[Setting]) -> str:
    """Settings as `git -c` passes them on, which beat a repository's own."""
    return " ".join("'" + f"{key}={value}".replace("'", r"'\''") + "'" for key, value in settings)
