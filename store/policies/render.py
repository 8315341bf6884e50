"""Writing a whole policy as the text of a new file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import Table

from ...policy.model import CommandRule, Policy
from .parse import VERSION


def policy_text(policy: Policy) -> str:
    """The inverse of `parse_policy`."""
    document = tomlkit.document()
    document.update({"version": VERSION, "name": policy.name, "applies_to": policy.scope})
    sections = {
        "network": [rule._asdict() for rule in policy.network],
        "filesystem": [rule._asdict() for rule in policy.filesystem],
        "rules": [_command_values(rule) for rule in policy.commands],
    }
    for section, rules in sections.items():
        if rules:
            tables = tomlkit.aot()
            tables.extend(map(_table, rules))
            document.append(section, tables)
    return document.as_string()


def _command_values(rule: CommandRule) -> dict[str, Any]:
    values = rule._asdict() | dict(rule.when) | {"also": tuple(map(" ".join, rule.also))}
    return {key: value for key, value in values.items() if key not in ("when", "shipped")}


def _table(values: Mapping[str, Any]) -> Table:
    table = tomlkit.table()
    for key, value in values.items():
        if isinstance(value, tuple) and value:
            array = tomlkit.array()
            array.extend(value)
            table[key] = array.multiline(key == "resources" and len(value) > 3)
        elif value not in ((), "", None) and value is not False:
            table[key] = value
    return table
