"""Changing local policy files: under a lock, by atomic rename, with people's comments kept."""

from __future__ import annotations

import os
import re
import time
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any, Literal

import tomlkit
from tomlkit.items import Array

from .. import files, paths, sandboxes
from ..toml_reader import FileError
from .parse import VERSION, check_name, load_policy, parse_policy

Section = Literal["network", "filesystem", "rules"]

LOCAL_POLICY = "local-policy"
_KEY_ORDER = {"id": -4, "name": -3, "decision": -2, "actions": -1}
# Marks where the text is to have exactly one blank line. No TOML file can hold this character.
_GAP = "\0"


def local_path(sandbox: str | None = None) -> str:
    """The file that commands add rules to: one for all sandboxes, and one for each sandbox."""
    return os.path.join(
        paths.policies_dir(), f"sandbox-{check_name(sandbox)}.toml" if sandbox else f"{LOCAL_POLICY}.toml"
    )


def new_id() -> str:
    return os.urandom(6).hex()


class Draft:
    """A policy file that is being edited. `policy` is what it held before, and `document` its top-level keys.

    Each table is kept as text of its own. Given a whole file, tomlkit would move all `[[network]]` tables together, and
    so separate rules from their comments.
    """

    def __init__(self, path: str, text: str, scope: str) -> None:
        self.policy = parse_policy(text, path)
        self._scope = scope
        top, *self._tables = _split(text)
        # A new top-level key goes above the comments that introduce the first table.
        self._introduction = _closing_comments(top) if self._tables else ""
        self.document = tomlkit.parse(top.removesuffix(self._introduction))
        self._places: dict[str, list[int]] = {}
        for place, table in enumerate(self._tables):
            header = table.partition("\n")[0]
            (section,) = tomllib.loads(header)
            self._places.setdefault(section, []).append(place)
        self._added: list[str] = []

    def add(self, section: Section, rule: Mapping[str, Any]) -> None:
        """Append a rule, leaving out its empty values."""
        if self.policy.scope != self._scope:
            cause = f"applies to {self.policy.scope}, so a rule for {self._scope} cannot go into it"
            raise FileError(self.policy.file, 0, cause, f'rename the file, or give it applies_to = "{self._scope}"')
        inline = section in self.document
        table = tomlkit.inline_table() if inline else tomlkit.table()
        for key in sorted(rule, key=lambda key: _KEY_ORDER.get(key, 0)):
            if value := rule[key]:
                table[key] = _list(value, inline) if isinstance(value, list | tuple) else value
        if inline:
            self._inline_rules(section).append(table)
        else:
            self._added.append(f"[[{section}]]\n{table.as_string()}")

    def remove(self, section: Section, positions: Sequence[int]) -> None:
        """Remove rules by their place in `policy`. The comments between rules stay."""
        for position in sorted(positions, reverse=True):
            if section in self.document:
                del self._inline_rules(section)[position]
                continue
            place = self._places[section][position]
            self._tables[place] = _GAP + _closing_comments(self._tables[place])

    def remove_resources(self, section: Section, position: int, unwanted: Callable[[str], bool]) -> None:
        if section in self.document:
            _drop(self._inline_rules(section)[position]["resources"], unwanted)
            return
        place = self._places[section][position]
        table: Any = tomlkit.parse(self._tables[place])
        _drop(table[section][0]["resources"], unwanted)
        self._tables[place] = table.as_string()

    def add_resources(self, section: Section, position: int, resources: Sequence[str]) -> None:
        if section in self.document:
            self._inline_rules(section)[position]["resources"].extend(resources)
            return
        place = self._places[section][position]
        table: Any = tomlkit.parse(self._tables[place])
        table[section][0]["resources"].extend(resources)
        self._tables[place] = table.as_string()

    def text(self) -> str:
        added = (_GAP + table for table in self._added)
        whole = "".join([self.document.as_string(), self._introduction, *self._tables, *added])
        parts = (part.strip("\n") for part in whole.split(_GAP))
        return "\n\n".join(part for part in parts if part) + "\n"

    def _inline_rules(self, section: Section) -> Any:
        """Rules that were written as `network = [{…}]`."""
        return self.document[section]


def _split(text: str) -> list[str]:
    """The top-level keys, and then each table with all that follows it up to the next."""
    parts = [""]
    for part in re.split(r"(?m)^(?=[ \t]*\[\[)", text):
        # A line inside a multi-line string may look like a header. The text before such a line does not parse.
        if part.lstrip(" \t").startswith("[[") and _parses(parts[-1]):
            parts.append(part)
        else:
            parts[-1] += part
    return parts


def _closing_comments(text: str) -> str:
    """The comments and blank lines that end a text."""
    last = takewhile(lambda line: line.lstrip()[:1] in ("", "#"), reversed(text.splitlines(keepends=True)))
    return "".join(reversed(list(last)))


def _parses(text: str) -> bool:
    with suppress(tomllib.TOMLDecodeError):
        tomllib.loads(text)
        return True
    return False


def _drop(resources: Array, unwanted: Callable[[str], bool]) -> None:
    for place in reversed(range(len(resources))):
        if unwanted(str(resources[place])):
            del resources[place]


@contextmanager
def editing(path: str, sandbox: str | None = None) -> Iterator[Draft]:
    """Edit a file, or begin it. New rules are for `sandbox`, or for all. Nothing is written unless the result loads."""
    with files.locked(paths.policies_dir()):
        before = files.read_text(path) if files.exists(path) else _new_file(sandbox)
        before += "" if before.endswith("\n") else "\n"
        draft = Draft(path, before, f"sandbox:{sandbox}" if sandbox else "all")
        yield draft
        if (after := draft.text()).strip("\n") != before.strip("\n"):
            parse_policy(after, path)
            files.write_atomic(path, after)


def remove_sandbox_policy(sandbox: str) -> None:
    sandboxes.refuse_if_newer(sandbox)
    path = local_path(sandbox)
    with files.locked(paths.policies_dir()):
        if files.exists(path) and load_policy(path).scope == f"sandbox:{sandbox}":
            os.unlink(path)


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
