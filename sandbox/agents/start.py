"""Getting an agent ready for one run."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...egress.check import check_network
from ...guard.integrations import settings_files
from ...guard.integrations.agents import Agent
from ...policy.errors import SbxError
from ...policy.git_confinement import Confinement
from ...policy.model import Cause
from ...policy.network.hosts import parse_target
from ...store.snapshot import Snapshot
from ..home.draft import HomeDraft
from . import settings
from .copies import copy_files
from .host_files import HostFiles
from .note import write_note
from .record import Key, SandboxRecord, SettingsFile
from .references import scripts_in

_NAMED_AT_MOST = 8


class AgentStart:
    """One start of an agent: its command line, what its home needs, and what the user should know first."""

    def __init__(self, agent: Agent, *, unattended: bool) -> None:
        self.agent, self.record, self._unattended = agent, SandboxRecord(agent), unattended
        self.notes: list[str] = []
        self.has_login = False

    def command(self, given: Sequence[str]) -> list[str]:
        program, *arguments = given
        # Docker's form is `sbx run AGENT -- ARGS`.
        arguments = arguments[1:] if arguments[:1] == ["--"] else arguments
        if self._unattended:
            place = int(bool(arguments) and arguments[0] in self.record.unattended_after)
            arguments[place:place] = [word for word in self.record.unattended if word not in arguments]
        is_program = os.path.basename(program) in self.agent.programs
        return [program if is_program else self.agent.programs[0], *arguments]

    def keys(self, variables: Mapping[str, str]) -> list[Key]:
        return [key for key in self.record.keys if variables.get(key.variable)]

    def host_warnings(self, snapshot: Snapshot, sandbox: str, variables: Mapping[str, str]) -> Iterator[str]:
        """Name the hosts that the agent needs and the policy refuses."""
        keys = self.keys(variables)
        hosts = [*self.record.hosts, *(host for key in keys for host in key.hosts)]
        hosts += () if keys else self.record.login_hosts
        targets = [parse_target(host) for host in dict.fromkeys(hosts)]
        refused = {str(one): found for one in targets if not (found := check_network(snapshot, sandbox, one)).allowed}
        # One allow is the remedy for all the hosts that no rule names, unless only an organisation can allow.
        unlisted = [host for host, found in refused.items() if found.cause is Cause.NO_RULE]
        unlisted = [] if snapshot.engine.governed else unlisted
        if unlisted:
            remedy = shlex.join(["sbx", "policy", "allow", "network", ",".join(unlisted)])
            yield f"{self.agent.name} needs {', '.join(unlisted)}, which the policy refuses; try: {remedy}"
        for host, decision in refused.items():
            if host not in unlisted:
                refusal = f"which the policy refuses ({decision.reason})"
                yield f"{self.agent.name} needs {host}, {refusal}; try: {decision.remedy}"

    def fill_home(
        self,
        home: HomeDraft,
        host: HostFiles,
        variables: Mapping[str, str],
        projects: Sequence[str],
        confinement: Confinement,
        *,
        home_lasts: bool,
    ) -> None:
        """`projects` are the folders that the agent may work in, beginning with the one that it starts in."""
        # What the last start copied is noted in the home itself, so it is in step with the copies. A sandbox that
        # changes the note can only confuse its own home.
        memo_file = os.path.join(home.path, ".sbx", f"{self.agent.name}.json")
        earlier = settings.own_settings(home.read_text(memo_file), memo_file)
        left_out: list[str] = []
        memo: dict[str, Any] = {}
        scripts: list[str] = []
        for file in self.record.settings:
            dropped: list[str] = []
            before = _table(earlier, file.name)
            users = self._users_settings(file, host, projects[0], dropped, scripts)
            # While the user's file does not load, what was copied from it stays.
            memo[file.name] = before if users is None else users
            left_out += dropped if memo[file.name] != before else []
        memo["files"] = copy_files(self.record, home, host, variables, _table(earlier, "files"), left_out, scripts)
        notes = [self.record.path(name, variables) for name in self.record.note_files]
        note_file = next((path for path in notes if home.read(path)), notes[-1]) if notes else ""
        if note_file:
            write_note(home, note_file, variables["SANDBOX_NAME"], confinement, home_lasts=home_lasts)
        for file in self.record.settings:
            for project in projects:
                blanks = {"project": project, "project_slug": project[1:].replace("/", "-"), "note_file": note_file}
                self._write_settings(file, home, variables, blanks, (_table(earlier, file.name), memo[file.name]))
        home.write(memo_file, json.dumps(memo, default=str))
        if names := list(dict.fromkeys(left_out)):
            more = f" and {len(names) - _NAMED_AT_MOST} more" if len(names) > _NAMED_AT_MOST else ""
            self.notes.append(
                f"these may be secrets, and were left out of the copy of your {self.agent.name} settings: "
                f"{', '.join(names[:_NAMED_AT_MOST])}{more}; give a secret with `sbx secret set`, and any other with -e"
            )

    def _users_settings(
        self, file: SettingsFile, host: HostFiles, project: str, left_out: list[str], scripts: list[str]
    ) -> dict[str, Any] | None:
        path = self.record.path(file.name, os.environ, moves_with_folder=file.moves_with_folder)
        if file.copy == () or not os.path.isfile(path) or not host.may_read(path):
            return {}
        try:
            found = settings.users_settings(file, path, project, left_out)
        except SbxError as error:
            host.warnings.append(f"your settings are not copied into the sandbox: {error}")
            return None
        scripts += () if host.is_writable(path) else scripts_in(found)
        return found

    def _write_settings(
        self,
        file: SettingsFile,
        home: HomeDraft,
        variables: Mapping[str, str],
        blanks: Mapping[str, str],
        users: tuple[dict[str, Any], dict[str, Any]],
    ) -> None:
        """`users` are the user's settings as they were at the last start, and as they are now."""
        keys = self.keys(variables)
        blanks = {**blanks, "key_ending": variables[keys[0].variable][-20:] if keys else ""}
        path = self.record.path(settings.fill(file.name, blanks), variables, moves_with_folder=file.moves_with_folder)
        text = home.read_text(path)
        values = settings.own_settings(text, path)
        settings.follow_user(values, *users)
        of_account = [file.with_key] if keys else [file.without_key, file.with_login if self.has_login else {}]
        for more in (file.forced, *of_account, self._unattended and file.unattended):
            settings.merge(values, settings.fill(more or {}, blanks))
        if values != settings.own_settings(text, path):
            home.write(path, settings_files.render(values, path))


def _table(values: Mapping[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := values.get(key), dict) else {}
