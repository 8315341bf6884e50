"""The shipped command packs. Each is read when first needed, as the guard starts afresh for every command."""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

from ...policy.model import Policy
from ...system.os_errors import ignoring
from .. import files, paths
from ..toml_cache import NO_CACHE, read_cached_toml
from ..toml_reader import Table
from .command_rules import parse_command_rule

T = TypeVar("T")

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


def derived_from_packs(name: str, derive: Callable[[], T], *, code_file: str) -> T:
    """The result of `derive`, kept beside the package's bytecode until a pack or `code_file` changes."""
    packs = ("index", *shipped_table("commands/index").values["packs"])
    sources = map(os.stat, (code_file, *(f"{_CONFIG}/commands/{pack}.toml" for pack in packs)))
    stamps = [(source.st_size, source.st_mtime_ns) for source in sources]
    cache_file = f"{_CONFIG}/__pycache__/{name}.{sys.implementation.cache_tag}.marshal"
    with ignoring(*NO_CACHE), suppress(ValueError, EOFError, TypeError), open(cache_file, "rb") as data:
        made_from, value = marshal.loads(data.read())
        if made_from == stamps:
            return cast(T, value)
    derived: Any = derive()
    if not sys.dont_write_bytecode:
        with ignoring(*NO_CACHE):
            os.makedirs(os.path.dirname(cache_file), exist_ok=True)
            files.write_atomic(cache_file, marshal.dumps((stamps, derived)), 0o644)
    return cast(T, derived)


@cache
def pack_words(pack: str, kind: str) -> frozenset[str]:
    """A list from the table `[words]` of a pack, which holds the data for a finding."""
    return frozenset(shipped_table(f"commands/{pack}").values["words"][kind].split())


def grammar_for(program: str, pack: str = "") -> dict[str, Any]:
    """The `[[grammar]]` table that describes a program's options, from `pack` or its own; empty when it has none."""
    names = [pack] if pack else pack_names().get(program)
    grammars = shipped_table(f"commands/{names[0]}").values.get("grammar", []) if names else []
    return next((grammar for grammar in grammars if program in grammar["programs"].split()), {})
