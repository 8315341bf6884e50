"""The coding agents that sbx knows, each read from its file in `config/agents/`.

No code tests an agent's name. All that differs between agents is a field of these records, so a new agent is one file.
The records are plain classes because the hook loads them for every command, and `dataclasses` is slow to import.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from ...store import paths
from ...store.policies.packs import shipped_table
from ...store.toml_reader import Table

# Where a hook's request holds its parts. The first key of each list that the request has is used. Every agent is read
# with all these spellings, because they vary between versions of one agent.
_USUAL_REQUEST = {
    "tool_keys": ("tool_name", "toolName"),
    "shell_tools": ("bash", "shell", "run_shell_command", "exec_command", "local_shell", "shell_command"),
    "input_keys": ("tool_input", "toolArgs"),
    "command_keys": ("command", "cmd"),
    "folder_keys": ("cwd",),
    "subfolder_keys": ("dir_path", "workdir"),
}


class Agent:
    """One coding agent. Each part of sbx that deals with agents has its own table in the file, such as `[hook]`."""

    def __init__(self, name: str, table: Table) -> None:
        table.only("programs", "home_folder", "hook")
        # What people type, as in `safebox setup --agent NAME`.
        self.name = name
        # The names of its executables.
        self.programs = table.texts("programs")
        # The folder under the home folder that shows that the agent is in use.
        self.home_folder = table.text("home_folder")
        self._table = table

    @property
    def has_hook(self) -> bool:
        """Whether the agent can run a hook at all."""
        return "hook" in self._table

    @cached_property
    def hook(self) -> Hook:
        return Hook(_section(self._table, "hook"))

    def is_set_up(self) -> bool:
        """Whether this user has run the agent."""
        return os.path.isdir(os.path.join(os.path.expanduser("~"), self.home_folder))


class Hook:
    """An agent's pre-tool hook: how it is installed, and the JSON that it receives and returns."""

    def __init__(self, table: Table) -> None:
        table.only(
            *("settings_file", "settings_defaults", "event", "entry", "setup_note"),
            *("request", "allowance", "refusal", "can_ask", "cannot_ask_with_keys"),
        )
        # A JSON file under the home folder, and the top-level keys that it needs beside "hooks".
        self.settings_file = table.text("settings_file")
        self.settings_defaults = _section(table, "settings_defaults", required=False).values
        # `entry` joins the list at hooks.EVENT in that file. Its blanks are {command}, and {seconds} or {milliseconds}.
        self.event = table.text("event")
        self.entry = _section(table, "entry").values
        # What `safebox setup` tells the user once the hook is installed.
        self.setup_note = table.text("setup_note", "")

        self.request = RequestFormat(_section(table, "request", required=False))
        # The reply to an allowed command. Most agents get none, as an explicit allow would skip their own prompt.
        self.allowance = _section(table, "allowance", required=False).values
        # The reply to any other command. Its blanks are {verdict}, which is "deny" or "ask", and {reason}.
        self.refusal = _section(table, "refusal").values
        # Whether the agent puts an "ask" to its user, and the request keys that mark an event where it does not.
        self.can_ask = table.flag("can_ask")
        self.cannot_ask_with_keys = table.texts("cannot_ask_with_keys", ())


class RequestFormat:
    """The keys at which a hook's request holds its parts. An agent's `[hook.request]` replaces a usual list."""

    def __init__(self, table: Table) -> None:
        usual = _USUAL_REQUEST
        table.only(*usual)
        # The tool's name, and the names of the tools that run shell text. Any other tool is let through.
        self.tool_keys = table.texts("tool_keys", usual["tool_keys"])
        self.shell_tools = [name.lower() for name in table.texts("shell_tools", usual["shell_tools"])]
        # The agent's working folder.
        self.folder_keys = table.texts("folder_keys", usual["folder_keys"])
        # The tool's input. Within it are the command, and perhaps a folder that is relative to the working folder.
        self.input_keys = table.texts("input_keys", usual["input_keys"])
        self.command_keys = table.texts("command_keys", usual["command_keys"])
        self.subfolder_keys = table.texts("subfolder_keys", usual["subfolder_keys"])


def agent_names() -> tuple[str, ...]:
    files = os.listdir(os.path.join(paths.shipped(), "agents"))
    return tuple(sorted(file.removesuffix(".toml") for file in files if file.endswith(".toml") and file[0] != "."))


def load_agent(name: str) -> Agent:
    """The record of one of `agent_names()`."""
    return Agent(name, shipped_table(f"agents/{name}"))


@cache
def all_agents() -> tuple[Agent, ...]:
    return tuple(map(load_agent, agent_names()))


def agents_with_hooks() -> list[Agent]:
    return [agent for agent in all_agents() if agent.has_hook]


def agent_started_by(command: Sequence[str]) -> Agent | None:
    """The agent whose program a command names, by name or by path. Such a command makes `sbx run` an *agent run*."""
    program = os.path.basename(command[0])
    return next((agent for agent in all_agents() if program in agent.programs), None)


def fill_in(template: Any, blanks: Mapping[str, object]) -> Any:
    """A copy of a JSON value in which each string that is exactly `{NAME}` is replaced by `blanks[NAME]`."""
    if isinstance(template, dict):
        return {key: fill_in(value, blanks) for key, value in template.items()}
    if isinstance(template, list):
        return [fill_in(value, blanks) for value in template]
    if isinstance(template, str) and template.startswith("{") and template.endswith("}"):
        return blanks[template[1:-1]]
    return template


def _section(table: Table, key: str, *, required: bool = True) -> Table:
    values = table.values.get(key, None if required else {})
    if not isinstance(values, dict):
        raise table.error(key, f'"{key}" must be given as a table')
    return Table(values, table.file, "")
