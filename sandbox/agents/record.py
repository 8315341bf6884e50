"""The `[sandbox]` table of an agent's record.

A file's name is relative to the agent's folder, or to the home folder if it starts with `~/`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from ...guard.integrations.agents import Agent, section
from ...store.toml_reader import Table


class Key(NamedTuple):
    """A variable from which the agent takes an API key, and the hosts that it then needs."""

    variable: str
    hosts: tuple[str, ...]


class Login(NamedTuple):
    """Where the agent keeps a subscriber's tokens: a JSON file, or only some `keys` of one.

    With a `folder_variable`, the agent can be told to keep that file, and its lock for refreshing, in another folder.
    `with_key` is the file's content while the agent has an API key, if it needs one there. Its blank is {key}.
    """

    file: str
    keys: tuple[str, ...]
    folder_variable: str
    with_key: Mapping[str, str]

    @classmethod
    def read(cls, table: Table) -> Login:
        table.only(*cls._fields)
        with_key = section(table, "with_key", required=False).values
        return cls(table.text("file"), table.texts("keys", ()), table.text("folder_variable", ""), with_key)


class SettingsFile:
    """One settings file of the agent: what is taken from the user's, and what sbx sets."""

    def __init__(self, table: Table) -> None:
        table.only(
            *("file", "moves_with_folder", "allows_trailing_commas", "copy", "leave_out"),
            *("forced", "unattended", "with_key", "without_key", "with_login"),
        )
        self.name = table.text("file")
        # A file in the home folder that goes into the agent's folder when a variable moves that.
        self.moves_with_folder = table.flag("moves_with_folder", False)
        self.allows_trailing_commas = table.flag("allows_trailing_commas", False)
        # The dotted keys to take, or else all of them but those in `leave_out`.
        self.copy = table.texts("copy") if "copy" in table else None
        self.leave_out = table.texts("leave_out", ())
        # What is set at every start, and what in addition for `--unattended`, and with or without an API key. A list
        # is added to. The blanks are {project}, {project_slug}, {note_file}, and {key_ending} for the key's last 20.
        self.forced, self.unattended, self.with_key, self.without_key = (
            section(table, key, required=False).values for key in ("forced", "unattended", "with_key", "without_key")
        )
        # What is set last, if there is no key and a subscriber has logged in.
        self.with_login = section(table, "with_login", required=False).values


class SandboxRecord:
    """How `sbx run` starts one agent."""

    def __init__(self, agent: Agent) -> None:
        table = agent.sandbox_table
        table.only(
            *("unattended", "unattended_after", "variables", "keys", "hosts", "login_hosts", "login"),
            *("copies", "note_files", "settings"),
        )
        self.agent = agent
        # The arguments that skip permission prompts. They come first, or after one of these subcommands.
        self.unattended = table.texts("unattended", ())
        self.unattended_after = table.texts("unattended_after", ())
        self.variables: Mapping[str, str] = section(table, "variables", required=False).values
        self.keys = [Key(one.text("variable"), one.texts("hosts", ())) for one in table.tables("keys")]
        # The hosts that it always needs, and those that it needs when it has no key.
        self.hosts = table.texts("hosts", ())
        self.login_hosts = table.texts("login_hosts", ())
        login = section(table, "login", required=False)
        self.login = Login.read(login) if login.values else None
        # The user's files and folders that come along.
        self.copies = table.texts("copies", ())
        # The note joins the first of these instruction files that is there, or else the last.
        self.note_files = table.texts("note_files", ())
        self.settings = [SettingsFile(one) for one in table.tables("settings")]

    def path(self, name: str, variables: Mapping[str, str], *, moves_with_folder: bool = False) -> str:
        """Where the agent has a file when it is started with these variables."""
        is_moved = moves_with_folder and variables.get(self.agent.folder_variable)
        if name.startswith("~/") and not is_moved:
            return os.path.join(variables.get("HOME") or os.path.expanduser("~"), name[2:])
        return os.path.join(self.agent.folder(variables), name.removeprefix("~/"))
