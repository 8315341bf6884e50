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
    "sometimes_shell_tools": (),
    "input_keys": ("tool_input", "toolArgs"),
    "command_keys": ("command", "cmd"),
    "folder_keys": ("cwd",),
    "subfolder_keys": ("dir_path", "workdir"),
}


class Agent:
    """One coding agent. Each part of sbx that deals with agents has its own table in the file, such as `[hook]`."""

    def __init__(self, name: str, table: Table) -> None:
        table.only("programs", "home_folder", "folder_variable", "folder_within_variable", "hook", "sandbox")
        # What people type, as in `safebox setup --agent NAME`.
        self.name = name
        # The names of its executables.
        self.programs = table.texts("programs")
        # Where its settings are, under the home folder. A variable may name another place, or a folder above that.
        self.home_folder = table.text("home_folder")
        self.folder_variable = table.text("folder_variable", "")
        self._folder_within_variable = table.text("folder_within_variable", "")
        self._table = table

    @property
    def has_hook(self) -> bool:
        """Whether the agent can run a hook at all."""
        return "hook" in self._table

    @cached_property
    def hook(self) -> Hook:
        return Hook(section(self._table, "hook"))

    @property
    def sandbox_table(self) -> Table:
        """How `sbx run` starts the agent. `sandbox/agents/record.py` explains the keys."""
        return section(self._table, "sandbox", required=False)

    def folder(self, variables: Mapping[str, str] = os.environ) -> str:
        """Where the agent looks for its settings when it is started with these variables."""
        if moved := variables.get(self.folder_variable):
            return os.path.abspath(os.path.join(os.path.expanduser(moved), self._folder_within_variable))
        return os.path.join(variables.get("HOME") or os.path.expanduser("~"), self.home_folder)

    def hook_paths(self) -> list[str]:
        """The files on which the hook depends, in the usual folder and in the one that a variable names."""
        names = list(filter(None, (self.hook.settings_file, self.hook.trust_file)))
        return [os.path.join(folder, name) for folder in (self.folder({}), self.folder()) for name in names]

    def is_set_up(self) -> bool:
        """Whether this user has run the agent."""
        return os.path.isdir(self.folder())


class Hook:
    """An agent's pre-tool hook: how it is installed, and the JSON that it receives and returns."""

    def __init__(self, table: Table) -> None:
        table.only(
            *("settings_file", "settings_defaults", "allows_comments", "event", "entry", "plugin", "trust_file"),
            *("off_settings", "off_arguments", "off_variables"),
            *("request", "allowance", "refusal", "can_ask", "cannot_ask_with_keys"),
        )
        # The file in the agent's folder that holds the hook.
        self.settings_file = table.text("settings_file")
        # For an agent with plugins in place of hooks, the whole text of that file. Its blank is {command}.
        self.plugin = table.text("plugin", "")
        # Any other file is JSON. These are the top-level keys that it needs beside "hooks".
        self.settings_defaults = section(table, "settings_defaults", required=False).values
        self.allows_comments = table.flag("allows_comments", False)
        # `entry` joins the list at hooks.EVENT in that file. Its blanks are {command}, and {seconds} or {milliseconds}.
        self.event = table.text("event", "")
        self.entry = section(table, "entry", required=not self.plugin).values
        # The TOML file in which the agent lists the hooks that it trusts, if it skips all others.
        self.trust_file = table.text("trust_file", "")

        # What makes the agent skip the hook: settings, patterns for its arguments, and variables that are set.
        self.off_settings = [OffSetting(one) for one in table.tables("off_settings")]
        self.off_arguments = table.texts("off_arguments", ())
        self.off_variables = table.texts("off_variables", ())

        self.request = RequestFormat(section(table, "request", required=False))
        # The reply to an allowed command. Most agents get none, as an explicit allow would skip their own prompt.
        self.allowance = section(table, "allowance", required=False).values
        # The reply to any other command. Its blanks are {verdict}, which is "deny" or "ask", and {reason}.
        self.refusal = section(table, "refusal").values
        # Whether the agent puts an "ask" to its user, and the request keys that mark an event where it does not.
        self.can_ask = table.flag("can_ask")
        self.cannot_ask_with_keys = table.texts("cannot_ask_with_keys", ())


class OffSetting:
    """A setting that switches the hook off: the dotted `key` is `value`, or is a list that holds it."""

    def __init__(self, table: Table) -> None:
        table.only("key", "value", "user_files", "project_files", "system_files")
        self.key, self.value = table.text("key"), table.values["value"]
        # Where the agent reads it: in its own folder, in a project, and by absolute path.
        self.user_files = table.texts("user_files", ())
        self.project_files = table.texts("project_files", ())
        self.system_files = table.texts("system_files", ())


class RequestFormat:
    """The keys at which a hook's request holds its parts. An agent's `[hook.request]` replaces a usual list."""

    def __init__(self, table: Table) -> None:
        usual = _USUAL_REQUEST
        table.only(*usual)
        # The tool's name, and the names of the tools that run shell text. Any other tool is let through.
        self.tool_keys = table.texts("tool_keys", usual["tool_keys"])
        self.shell_tools = [name.lower() for name in table.texts("shell_tools", usual["shell_tools"])]
        # Tools that run shell text only when their input has a command.
        self.sometimes_shell_tools = [name.lower() for name in table.texts("sometimes_shell_tools", ())]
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
    return next((agent for agent in all_agents() if program in (agent.name, *agent.programs)), None)


def fill_in(template: Any, blanks: Mapping[str, object]) -> Any:
    """A copy of a JSON value in which each string that is exactly `{NAME}` is replaced by `blanks[NAME]`."""
    if isinstance(template, dict):
        return {key: fill_in(value, blanks) for key, value in template.items()}
    if isinstance(template, list):
        return [fill_in(value, blanks) for value in template]
    if isinstance(template, str) and template.startswith("{") and template.endswith("}"):
        return blanks[template[1:-1]]
    return template


def section(table: Table, key: str, *, required: bool = True) -> Table:
    values = table.values.get(key, None if required else {})
    if not isinstance(values, dict):
        raise table.error(key, f'"{key}" must be given as a table')
    return Table(values, table.file, "")
