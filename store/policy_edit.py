"""Changing local policy files: under a lock, by atomic rename, with people's comments kept."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

import tomlkit
from tomlkit.items import Array, Table

from . import files, paths
from .policy_file import VERSION, check_name, parse_policy

Section = Literal["network", "filesystem", "rules"]

LOCAL_POLICY = "local-policy"
_REMOVED = "sbx-removes-this-line"


def local_path(sandbox: str | None = None) -> str:
    """The file that commands add rules to: one for all sandboxes, and one for each sandbox."""
    return os.path.join(
        paths.policies_dir(), f"sandbox-{check_name(sandbox)}.toml" if sandbox else f"{LOCAL_POLICY}.toml"
    )


def new_id() -> str:
    return os.urandom(6).hex()


class Draft:
    """A policy file that is being edited. `policy` is what it held before."""

    def __init__(self, path: str, text: str) -> None:
        self.policy = parse_policy(text, path)
        self.document = tomlkit.parse(text)

    def add(self, section: Section, rule: Mapping[str, Any]) -> None:
        """Append a rule, leaving out its empty values."""
        rules: Any = self.document.get(section)
        inline = isinstance(rules, Array)
        table = tomlkit.inline_table() if inline else tomlkit.table()
        for key, value in rule.items():
            if value:
                table[key] = _list(value, inline) if isinstance(value, list | tuple) else value
        if not inline and not self.document.as_string().endswith("\n\n"):
            table.trivia.indent = "\n"
        if rules is None:
            rules = tomlkit.aot()
            rules.append(table)
            self.document.append(section, rules)
        else:
            rules.append(table)

    def remove(self, section: Section, positions: Sequence[int]) -> None:
        """Remove rules by their place in `policy`."""
        rules: Any = self.document[section] if positions else []
        for position in sorted(positions, reverse=True):
            table = rules[position]
            if isinstance(table, Table):
                # The comments that follow a table belong to it in tomlkit, so its keys and header go and they stay.
                for key in list(table):
                    del table[key]
                table.comment(_REMOVED)
            else:
                del rules[position]

    def remove_resources(self, section: Section, position: int, unwanted: Callable[[str], bool]) -> None:
        rules: Any = self.document[section]
        resources = rules[position]["resources"]
        for place in reversed(range(len(resources))):
            if unwanted(str(resources[place])):
                del resources[place]

    def text(self) -> str:
        return re.sub(rf"(?m)^.*# {_REMOVED}\n*", "", self.document.as_string())


@contextmanager
def editing(path: str, sandbox: str | None = None) -> Iterator[Draft]:
    """Edit a file, or begin it if there is none. Nothing is written unless the result loads."""
    with files.locked(paths.policies_dir()):
        before = files.read_text(path) if os.path.exists(path) else _new_file(sandbox)
        before += "" if before.endswith("\n") else "\n"
        draft = Draft(path, before)
        yield draft
        if (after := draft.text()) != before:
            parse_policy(after, path)
            files.write_atomic(path, after)


def remove_sandbox_policy(sandbox: str) -> None:
    with files.locked(paths.policies_dir()), suppress(FileNotFoundError):
        os.unlink(local_path(sandbox))


def set_aside_all() -> str | None:
    """Move every local policy file into a new backup folder, and name it."""
    with files.locked(paths.policies_dir()):
        found = files.listing(paths.policies_dir(), ".toml")
        if not found:
            return None
        backup = os.path.join(paths.config_dir(), "backups", f"{time.strftime('%Y%m%d-%H%M%S')}-{new_id()[:4]}")
        for path in found:
            os.rename(path, os.path.join(files.make_private(backup), os.path.basename(path)))
        return backup


def _new_file(sandbox: str | None) -> str:
    header = {"version": VERSION, "name": f"local-{sandbox}" if sandbox else LOCAL_POLICY}
    return tomlkit.dumps({**header, "applies_to": f"sandbox:{sandbox}"} if sandbox else header)


def _list(values: Sequence[Any], inline: bool) -> Array:
    array = tomlkit.array()
    array.extend(values)
    return array.multiline(len(array) > 3 and not inline)
