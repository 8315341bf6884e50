"""Reading one `[[rules]]` table. Its examples need the shell analysis, so the guard checks those."""

from __future__ import annotations

from typing import Literal, cast

from ...policy.api_families import API_FAMILIES, entry_of, read_only_families
from ...policy.commands import CONDITIONS, FINDINGS, SEVERITIES
from ...policy.errors import SbxError
from ...policy.model import CommandRule
from ..toml_reader import Table

_COMMON_KEYS = ("id", "description", "action", "severity", "safer", "match", "not_match")
_KEYS = (
    *(*_COMMON_KEYS, "command", "also", "requires_any", "unless", "usual_operands", "ends_in_list", "literal"),
    *("finding", "api", "writes", *CONDITIONS),
)


def parse_command_rule(table: Table) -> CommandRule:
    table.only(*_KEYS)
    identifier = table.text("id")
    if not identifier or not identifier.isprintable():
        raise table.error("id", '"id" must be a printable name')
    rule = _read_only_rule(table, identifier) if "writes" in table else _rule_on_words(table, identifier)
    return rule._replace(
        description=table.text("description", rule.description),
        # SafeBox takes any word as a severity, and its files must load.
        severity=table.text("severity", SEVERITIES[2]).lower(),
        when=tuple((key, _patterns(table, key)) for key in CONDITIONS if key in table),
        safer=table.text("safer", ""),
        match=table.texts("match", ()),
        not_match=table.texts("not_match", ()),
    )


def read_only_rule(identifier: str, action: Literal["block", "ask"], family: str) -> CommandRule:
    """The rule on all writes of a family."""
    description = f"Writes to {family}, or reads credentials from it"
    command, *also = (tuple(words.split()) for words in entry_of(family).writers)
    return CommandRule(identifier, action, command, description, also=tuple(also), writes=family)


def _read_only_rule(table: Table, identifier: str) -> CommandRule:
    family = table.choice("writes", read_only_families())
    known = (*_COMMON_KEYS, "writes", *entry_of(family).conditions)
    if key := next((key for key in table.values if key not in known), None):
        raise table.error(key, f'"{key}" cannot narrow a rule on the writes of {family}', "leave it out")
    action = table.choice("action", ("block", "ask"))
    return read_only_rule(identifier, "ask" if action == "ask" else "block", family)


def _rule_on_words(table: Table, identifier: str) -> CommandRule:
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
        requires_any=table.each("requires_any", _word, ()),
        api=table.each("api", _operation, ()),
        also=table.each("also", lambda text: tuple(_word(text).split()), ()),
        unless=table.each("unless", _word, ()),
        usual_operands=operands,
        ends_in_list=table.flag("ends_in_list", False),
        literal=table.flag("literal", False),
        finding=table.choice("finding", FINDINGS) if "finding" in table else "",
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
    value = table.values[key]
    if key == "aws_account" and any(type(one) is int for one in (value if isinstance(value, list) else [value])):
        raise table.error(key, f'"{key}" is a number, which loses its leading zeros', "put it in quotes")
    patterns = (table.text(key),) if isinstance(value, str) else table.each(key, _word)
    if not patterns or not all(patterns):
        raise table.error(key, f'"{key}" is empty, so the rule would never apply', f'write {key} = ["prod*"]')
    try:
        return tuple(dict.fromkeys(condition_pattern(key, part) for text in patterns for part in _listed(key, text)))
    except SbxError as error:
        raise table.error(key, str(error), error.remedy) from None


def _listed(condition: str, text: str) -> list[str]:
    """As on the command line, a comma separates names. A context, a profile or a workspace may also hold one."""
    parts = [part.strip() for part in text.split(",") if part.strip()] if "," in text else []
    return parts if parts and condition in ("aws_account", "aws_region", "kube_namespace") else [text, *parts]


def condition_pattern(condition: str, text: str) -> str:
    """A condition's pattern in normal form. One that no account or region can fit would switch a deny off unseen."""
    if condition == "aws_account":
        # The console shows an account as 1234-5678-9012.
        digits = text.replace("-", "").replace(" ", "")
        if not all(map(_may_be_account, digits.split("|"))):
            raise SbxError(f'"{text}" is not the ID of an AWS account', "write its 12 digits")
        return digits
    if condition == "aws_region":
        name = text.strip().lower()
        if name.strip("abcdefghijklmnopqrstuvwxyz0123456789-*|") or not all(map(_may_be_region, name.split("|"))):
            raise SbxError(f'"{text}" is not the name of an AWS region', "write it as in eu-west-1")
        return name
    # No namespace has a capital letter.
    return text.lower() if condition == "kube_namespace" else text


def _may_be_region(pattern: str) -> bool:
    """Google writes us-east1 where AWS has us-east-1."""
    start, _, end = pattern.rpartition("-")
    return "*" in pattern or (bool(start) and (end.isdigit() or end == "global"))


def _may_be_account(pattern: str) -> bool:
    return not pattern.strip("0123456789*") and ("*" in pattern or len(pattern) == 12)
