"""Writing a whole policy as the text of a new file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomlkit

from ...policy.model import CommandRule, Policy
from .parse import VERSION


def policy_text(policy: Policy) -> str:
    """The inverse of `parse_policy`. It writes the lines itself, as a tomlkit document of a long list takes minutes."""
    sections = {
        "network": (rule._asdict() for rule in policy.network),
        "filesystem": (rule._asdict() for rule in policy.filesystem),
        "rules": map(_command_values, policy.commands),
        "git": (rule._asdict() for rule in policy.git),
    }
    top = "".join(_lines({"version": VERSION, "name": policy.name, "applies_to": policy.scope}))
    tables = (f"[[{section}]]\n{''.join(_lines(rule))}" for section, rules in sections.items() for rule in rules)
    return "\n".join([top, *tables])


def _command_values(rule: CommandRule) -> dict[str, Any]:
    values = rule._asdict() | dict(rule.when) | {"also": tuple(map(" ".join, rule.also))}
    derived = ("when", "shipped", "command", "also") if rule.writes else ("when", "shipped")
    return {key: value for key, value in values.items() if key not in derived}


def _lines(values: Mapping[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, Sequence) and not isinstance(value, str):
            if key == "resources" and len(value) > 3:
                yield f"{key} = [\n" + "".join(f"    {_value(entry)},\n" for entry in value) + "]\n"
            elif value:
                yield f"{key} = [{', '.join(map(_value, value))}]\n"
        elif value not in ("", None) and value is not False:
            yield f"{key} = {_value(value)}\n"


def _value(value: str | int) -> str:
    if isinstance(value, str) and value.isprintable() and '"' not in value and "\\" not in value:
        return f'"{value}"'
    return tomlkit.item(value).as_string()
