"""The shipped command packs. Each is read when first needed, as the guard starts afresh for every command."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from ..policy.model import Policy
from .command_rules import parse_command_rule
from .tables import Table, read_toml

_CONFIG = os.path.join(os.path.dirname(os.path.dirname(__file__)), "config")


@cache
def shipped_table(name: str) -> Table:
    """A data file of the guard, such as `commands/git` or `shell/wrappers`."""
    path = os.path.join(_CONFIG, f"{name}.toml")
    with open(path, encoding="utf-8") as file:
        return read_toml(file.read(), path)


@cache
def pack_names() -> dict[str, str]:
    """The pack of each guarded program."""
    index = shipped_table("commands/index").values["packs"]
    return {program: pack for pack, programs in index.items() for program in programs.split()}


@cache
def load_pack(name: str) -> Policy:
    table = shipped_table(f"commands/{name}")
    rules = tuple(parse_command_rule(rule)._replace(shipped=True) for rule in table.tables("rules"))
    return Policy(f"pack-{name}", commands=rules, file=table.file)


def pack_for(program: str) -> Policy | None:
    name = pack_names().get(program)
    return load_pack(name) if name else None


def all_packs() -> tuple[Policy, ...]:
    return tuple(load_pack(name) for name in dict.fromkeys(pack_names().values()))


def grammar_for(program: str) -> dict[str, Any]:
    """The `[[grammar]]` table that describes a program's options; empty when it has none."""
    name = pack_names().get(program)
    grammars = shipped_table(f"commands/{name}").values.get("grammar", []) if name else []
    return next((grammar for grammar in grammars if program in grammar["programs"].split()), {})
