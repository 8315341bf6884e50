"""The shipped command packs. Each is read when first needed, as the guard starts afresh for every command."""

from __future__ import annotations

import errno
import marshal
import os
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from ...policy.model import Policy
from ...system.os_errors import ignoring
from .. import paths
from ..files import write_atomic
from ..toml_reader import Table, read_toml
from .command_rules import parse_command_rule

_CONFIG = paths.shipped()
# The package may be installed by another user, or on a disk that is read-only or full. It then works with no cache.
_NO_CACHE = (
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EEXIST,
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOSPC,
    errno.EDQUOT,
)


@cache
def shipped_table(name: str) -> Table:
    """A data file of the guard, such as `commands/git` or `shell/wrappers`."""
    path = os.path.join(_CONFIG, f"{name}.toml")
    with open(path, encoding="utf-8") as file:
        text = file.read()
    # Parsing TOML is slow, so the result is cached beside the bytecode, with the text that it was made from.
    kept = os.path.join(_CONFIG, "__pycache__", f"{name.replace('/', '.')}.{sys.implementation.cache_tag}.marshal")
    with ignoring(*_NO_CACHE), suppress(ValueError, EOFError, TypeError), open(kept, "rb") as data:
        source, values = marshal.loads(data.read())
        if source == text:
            return Table(values, path, text)
    table = read_toml(text, path)
    if not sys.dont_write_bytecode:
        with ignoring(*_NO_CACHE):
            os.makedirs(os.path.dirname(kept), exist_ok=True)
            write_atomic(kept, marshal.dumps((text, table.values)), 0o644)
    return table


@cache
def pack_names() -> dict[str, list[str]]:
    """The packs of each guarded program."""
    names: dict[str, list[str]] = {}
    for pack, programs in shipped_table("commands/index").values["packs"].items():
        for program in programs.split():
            names.setdefault(program, []).append(pack)
    return names


@cache
def load_pack(name: str) -> Policy:
    table = shipped_table(f"commands/{name}")
    rules = tuple(parse_command_rule(rule)._replace(shipped=True) for rule in table.tables("rules"))
    return Policy(f"pack-{name}", commands=rules, file=table.file)


def packs_for(program: str) -> list[Policy]:
    return [load_pack(name) for name in pack_names().get(program, ())]


def all_packs() -> tuple[Policy, ...]:
    return tuple(map(load_pack, shipped_table("commands/index").values["packs"]))


def grammar_for(program: str) -> dict[str, Any]:
    """The `[[grammar]]` table that describes a program's options; empty when it has none."""
    names = pack_names().get(program)
    grammars = shipped_table(f"commands/{names[0]}").values.get("grammar", []) if names else []
    return next((grammar for grammar in grammars if program in grammar["programs"].split()), {})
