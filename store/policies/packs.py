"""The shipped command packs. Each is read when first needed, as the guard starts afresh for every command."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from ...policy.model import Policy
from .. import paths
from ..toml_cache import read_cached_toml
from ..toml_reader import Table
from .command_rules import parse_command_rule

_CONFIG = paths.shipped()


@cache
def shipped_table(name: str) -> Table:
    """A data file of the guard, such as `commands/git` or `shell/wrappers`."""
    path = os.path.join(_CONFIG, f"{name}.toml")
    with open(path, encoding="utf-8") as file:
        text = file.read()
    return read_cached_toml(text, path, os.path.join(_CONFIG, "__pycache__", name.replace("/", ".")), private=False)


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
