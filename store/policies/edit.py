"""Changing local policy files: under a lock, by atomic rename, with people's comments kept."""

from __future__ import annotations

import os
import re
import time
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any, Literal

import tomlkit
from tomlkit.items import Array

from ...policy.errors import SbxError
from ...policy.model import Policy, Source
from .. import files, paths, rule_changes, sandboxes
from ..toml_reader import FileError
from . import daemon_loading, large_files, list_packing, long_arrays
from .list_cache import ListCache
from .parse import VERSION, check_name, load_policy, parse_policy

Section = Literal["network", "filesystem", "rules", "git"]

LOCAL_POLICY = "local-policy"
_KEY_ORDER = {"id": -4, "name": -3, "decision": -2, "actions": -1}
# Marks where the text is to have exactly one blank line. No TOML file can hold this character.
_GAP = "\0"
# tomlkit takes about a second for each 100 KiB. A longer table is edited without it, and a longer top is refused.
_LONG_TABLE = 16 << 10
_MAX_TOP_BYTES = 1 << 20
_OPENS = re.compile(r"""(?:description|preset)["']?[ \t]*=[ \t]*[\[{]""")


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

    def __init__(self, policy: Policy, text: str, scope: str) -> None:
        self.policy = policy
        self._scope = scope
        top = next(_split(text))
        self._below_top = text[len(top) :]
        # A new top-level key goes above the comments that introduce the first table.
        self._introduction = _closing_comments(top) if self._below_top else ""
        if len(top) - len(self._introduction) > _MAX_TOP_BYTES:
            cause = f"cannot be edited by a command, as it has over {_MAX_TOP_BYTES >> 20} MiB before its first table"
            raise FileError(policy.file, 0, cause, "move its list to a file of its own in the same folder")
        self.document = tomlkit.parse(top.removesuffix(self._introduction))
        self._added: list[str] = []

    @cached_property
    def _tables(self) -> list[str]:
        """Adding a rule does without these, of which there may be a million."""
        _, *tables = _split(self._below_top)
        self._below_top = ""
        return tables

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        parse_header = cache(tomllib.loads)
        for place, table in enumerate(self._tables):
            (section,) = parse_header(table[: table.index("\n")])
            places.setdefault(section, []).append(place)
        return places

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
        if len(self._tables[place]) > _LONG_TABLE:
            self._tables[place] = long_arrays.without_resources(self._tables[place], unwanted)
            return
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
        tables = self._below_top or "".join(self._tables)
        whole = "".join([self.document.as_string(), self._introduction, tables, *added])
        parts = (part.strip("\n") for part in whole.split(_GAP))
        return "\n\n".join(part for part in parts if part) + "\n"

    def _inline_rules(self, section: Section) -> Any:
        """Rules that were written as `network = [{…}]`."""
        return self.document[section]


def _split(text: str) -> Iterator[str]:
    """The top-level keys, and then each table with all that follows it up to the next."""
    start = 0
    if re.match(r"[ \t]*\[\[", text):
        yield ""
    for header in re.finditer(r"\n[ \t]*\[\[", text):
        part = text[start : header.start() + 1]
        # A line inside a multi-line string or array may look like a header. The text before it then does not parse.
        if not _may_run_on(part) or _parses(part):
            yield part
            start = header.start() + 1
    yield text[start:]


def _may_run_on(part: str) -> bool:
    """Only a multi-line string can hold such a line, or one of the two keys that take a value of any type."""
    return '"""' in part or "'''" in part or (("description" in part or "preset" in part) and bool(_OPENS.search(part)))


def _closing_comments(text: str) -> str:
    """The comments and blank lines that end a text."""
    start = len(text)
    while start and text[(above := text.rfind("\n", 0, start - 1) + 1) : start].lstrip()[:1] in ("", "#"):
        start = above
    return text[start:]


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
    """Edit a file, or begin it. New rules are for `sandbox`, or for all. Nothing is written unless the result loads.

    When the block has ended, the change holds.
    """
    scope = f"sandbox:{sandbox}" if sandbox else "all"
    edit = _editing_large if files.is_large(files.stamp(path)) else _editing_small
    with edit(path, scope) as draft:
        yield draft
    wait_until_held(path, "local")


def wait_until_held(path: str, source: Source) -> None:
    """A small file holds as soon as it is written. A large one must be packed, and taken in by a running daemon."""
    if files.is_large(files.stamp(path)):
        large_files.check(path, source)
        daemon_loading.wait_for_change(path)
    rule_changes.announce()


@contextmanager
def _editing_small(path: str, scope: str) -> Iterator[Draft]:
    with files.locked(paths.policies_dir()):
        before = _text_to_edit(path, scope)
        draft = Draft(parse_policy(before, path), before, scope)
        yield draft
        if (after := draft.text()).strip("\n") != before.strip("\n"):
            parse_policy(after, path)
            files.write_atomic(path, after)


@contextmanager
def _editing_large(path: str, scope: str) -> Iterator[Draft]:
    """This may take seconds, so it holds a lock of the file's own, and lets edits of other files go ahead."""
    kept = ListCache(path, "local")
    with list_packing.locked(kept.folder):
        stamp, before = files.stamp(path), _text_to_edit(path, scope)
        packed = list_packing.pack_text(before, path, "local", list_packing.cached(kept))
        draft = Draft(large_files.policy(packed, path, "local"), before, scope)
        yield draft
        if (after := draft.text()).strip("\n") != before.strip("\n"):
            packed = list_packing.pack_text(after, path, "local", packed)
            large_files.policy(packed, path, "local")
            with files.locked(paths.policies_dir()):
                if files.stamp(path) != stamp:
                    raise SbxError(f"{path} was changed meanwhile, so it was left as it is", "run the command again")
                files.write_atomic(path, after)
        if files.is_large(files.stamp(path)):
            list_packing.pack_file(kept, "local", packed)


def _text_to_edit(path: str, scope: str) -> str:
    text = files.read_text(path) if files.exists(path) else _new_file(scope.partition(":")[2])
    return text if text.endswith("\n") else f"{text}\n"


def remove_sandbox_policy(sandbox: str) -> None:
    sandboxes.refuse_if_newer(sandbox)
    path = local_path(sandbox)
    # A large file is read before the lock is taken, as that may take seconds and the file's own lock.
    large = large_files.load(path, "local") if files.is_large(files.stamp(path)) else None
    with files.locked(paths.policies_dir()):
        if files.exists(path) and (large or load_policy(path)).scope == f"sandbox:{sandbox}":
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
        rule_changes.announce()
        return backup


def _new_file(sandbox: str | None) -> str:
    header = {"version": VERSION, "name": f"local-{sandbox}" if sandbox else LOCAL_POLICY}
    return tomlkit.dumps({**header, "applies_to": f"sandbox:{sandbox}"} if sandbox else header)


def _list(values: Sequence[Any], inline: bool) -> Array:
    array = tomlkit.array()
    array.extend(values)
    return array.multiline(len(array) > 3 and not inline)
