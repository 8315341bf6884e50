"""Reading one `[[rules]]` table. Its examples need the shell analysis, so the guard checks those."""

from __future__ import annotations

from typing import Literal, cast

from ...policy.api_families import API_FAMILIES
from ...policy.commands import CONDITIONS, FINDINGS, SEVERITIES
from ...policy.errors import SbxError
from ...policy.model import CommandRule
from ..toml_reader import Table

_KEYS = (
    *("id", "description", "action", "severity", "command", "also", "requires_any", "unless", "usual_operands"),
    *("ends_in_list", "literal", "finding", "safer", "match", "not_match", "api", *CONDITIONS),
)


def parse_command_rule(table: Table) -> CommandRule:
    table.only(*_KEYS)
    identifier = table.text("id")
    if not identifier or not identifier.isprintable():
        raise table.error("id", '"id" must be a printable name')
    command = table.each("command", _word)
    if not command or command[0].startswith("-") or (" " in command[0] and "/" not in command[0]):
        remedy = 'write one word in each string: command = ["terraform", "destroy"]'
        raise table.error("command", '"command" must start with the name of a program', remedy)
    operands = table.values.get("usual_operands")
    if operands is not None and (type(operands) is not int or operands < 0):
        raise table.error("usual_operands", '"usual_operands" must be a whole number')
    return CommandRule(
        id=identifier,
        action=cast(Literal["block", "ask", "allow"], table.choice("action", ("block", "ask", "allow"))),
        command=command,
        description=table.text("description", ""),
        # SafeBox takes any word as a severity, and its files must load.
        severity=table.text("severity", SEVERITIES[2]).lower(),
        requires_any=table.each("requires_any", _word, ()),
        api=table.each("api", _operation, ()),
        also=table.each("also", lambda text: tuple(_word(text).split()), ()),
        unless=table.each("unless", _word, ()),
        usual_operands=operands,
        ends_in_list=table.flag("ends_in_list", False),
        literal=table.flag("literal", False),
        finding=table.choice("finding", FINDINGS) if "finding" in table else "",
        when=tuple((key, _patterns(table, key)) for key in CONDITIONS if key in table),
        safer=table.text("safer", ""),
        match=table.texts("match", ()),
        not_match=table.texts("not_match", ()),
    )


def _word(text: str) -> str:
    if not text.strip():
        raise SbxError("a word cannot be empty")
    return text.strip()


def _operation(text: str) -> str:
    parts = text.split(":")
    if not all(parts) or not any(
        parts[0] == one.name and text.count(":") == one.example.count(":") for one in API_FAMILIES
    ):
        examples = " or ".join(f'"{one.example}"' for one in API_FAMILIES)
        raise SbxError(f'"{text}" is not an API operation', f"write {examples}")
    return text


def _patterns(table: Table, key: str) -> tuple[str, ...]:
    patterns = (table.text(key),) if isinstance(table.values[key], str) else table.each(key, _word)
    if not patterns or not all(patterns):
        raise table.error(key, f'"{key}" is empty, so the rule would never apply', f'write {key} = ["prod*"]')
    return patterns
