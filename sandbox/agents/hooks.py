"""Putting the guard's hook into the settings that an agent will read in a sandbox.

A hook sees the agent's whole shell command, and so also guards what has no shim, such as `rm`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

from ...guard.integrations import hook_status, settings_files
from ...guard.integrations.agent_settings import AgentFolder, hook_changes
from ...guard.integrations.agents import Agent
from ...policy.errors import SbxError
from ...store import files
from ..home.draft import HomeDraft
from ..layout import Layout
from . import settings
from .host_files import HostFiles
from .scrub import is_secret_file, scrub_settings


def put_in_home(agent: Agent, home: HomeDraft, path: str) -> None:
    """Put the hook back, whatever an earlier run did to it. `path` is the agent's folder."""
    folder = AgentFolder(path, lambda name: home.read_text(os.path.join(path, name)))
    for setting in agent.hook.off_settings:
        for file in map(folder.file, setting.user_files):
            if hook_status.is_off(setting, values := settings.own_settings(home.read_text(file), file)):
                settings.delete(values, setting.key)
                home.write(file, settings_files.render(values, file))
    try:
        changes = hook_changes(agent, folder)
    except SbxError:
        # The agent could not use the hooks in these files either, so they are begun again.
        for file in map(folder.file, filter(None, (agent.hook.settings_file, agent.hook.trust_file))):
            values = settings.own_settings(home.read_text(file), file)
            values.pop("hooks", None)
            home.write(file, settings_files.render(values, file))
        changes = hook_changes(agent, folder)
    for name, text in changes.items():
        home.write(folder.file(name), text)


class MountedFolder:
    """An agent's folder that a workspace supplies. Its files are the user's, so they are covered and never written."""

    def __init__(self, agent: Agent, path: str, home: HomeDraft, host: HostFiles, layout: Layout) -> None:
        self._agent, self._home, self._host, self._layout = agent, home, host, layout
        self._folder = AgentFolder(path, self._read)
        self._covered: dict[str, str] = {}

    def put_hook(self, *, is_started: bool) -> list[str]:
        """Cover the files that need it, and give warnings. Only the agent of an agent run has plain files covered."""
        names = list(filter(None, (self._agent.hook.settings_file, self._agent.hook.trust_file)))
        try:
            texts = {name: self._read(name) for name in names} | hook_changes(self._agent, self._folder)
        except SbxError as error:
            return [f"{self._agent.name} will run without the guard's hook: {error}; try: {error.remedy}"]
        for name in names:
            file = self._home.host_file_at(self._folder.file(name))
            if file and (self._dangles(file) or (is_started and os.path.isfile(file))):
                self._home.cover(file, texts[name])
                self._covered[name] = texts[name]
        warnings = [
            f"{self._agent.name}'s settings come from a workspace, and lack the guard's hook; add it with: {one.remedy}"
            if one.remedy.startswith("safebox setup")
            else f"{one}; try: {one.remedy}"
            for one in hook_status.problems_in_folder(self._agent, self._folder)
        ]
        return warnings + self._dangling_links()

    def _dangles(self, file: str) -> bool:
        return os.path.exists(file) and not self._layout.shows(os.path.realpath(file))

    def _read(self, name: str) -> str:
        if name in self._covered:
            return self._covered[name]
        file = self._home.host_file_at(self._folder.file(name))
        if file is None or not os.path.isfile(file):
            return ""
        if not self._dangles(file):
            return files.read_text(file)
        # A sandbox could have made the link, so it must lead to settings, and those are shown without their secrets.
        real = os.path.realpath(file)
        is_alike = os.path.splitext(real)[1] == os.path.splitext(file)[1] and not self._agent.hook.plugin
        if not is_alike or self._host.is_private(file) or is_secret_file(os.path.basename(real)):
            raise SbxError(f"{file} is a link to a file that is not shown", "replace the link with a copy")
        return settings_files.render(scrub_settings(settings_files.parse(files.read_text(file), file), []), file)

    def _dangling_links(self) -> list[str]:
        folder = os.path.realpath(self._folder.path)
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
        links = [os.path.join(folder, name) for name in names if name not in self._covered]
        return [
            f"{link} is a link to a place that the sandbox does not see; if you made it, mount that place too"
            for link in links
            if os.path.islink(link) and self._dangles(link)
        ]


def put_hook(
    agent: Agent, home: HomeDraft, host: HostFiles, layout: Layout, variables: Mapping[str, str], *, is_started: bool
) -> list[str]:
    """Give a warning for each reason, in the agent's folder, that it will run without the hook."""
    folder = agent.folder(variables)
    file = os.path.join(folder, agent.hook.settings_file)
    if home.holds(file):
        put_in_home(agent, home, folder)
        return []
    if home.host_file_at(file):
        return MountedFolder(agent, folder, home, host, layout).put_hook(is_started=is_started)
    cause = f"its folder, {folder}, is neither in the home nor in a workspace"
    return [f"{agent.name} will run without the guard's hook, as {cause}"]
