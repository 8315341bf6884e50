"""The objects that kubectl's operands name, in a command or in a rule. The guard imports this module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...policy.commands import fits
from . import resources

PROGRAMS = ("kubectl", "oc", "k")
# The subcommands whose operands are `TYPE[,TYPE] [NAME…]` or `TYPE/NAME…`.
VERBS = ("get", "describe", "delete", "edit", "patch", "scale", "wait", "label", "annotate")
# In a command, the resource or the name that a file, a selector or `--all` decides.
ANY = "*"
_MAX_OBJECTS = 200


class KubeObject(NamedTuple):
    """One object, by its resource's full name and its own. In a rule both are patterns."""

    resource: str
    name: str = ANY


def objects_in_command(words: Sequence[str], *, has_files: bool) -> list[KubeObject]:
    """`words` begin with the subcommand. The list is empty for one that is not in `VERBS`."""
    if not words or words[0] not in VERBS:
        return []
    # No name holds `=` or ends in a dash, as a label to set or to remove does.
    is_labelling = words[0] in ("label", "annotate")
    pairs = _pairs([word for word in words[1:] if not (is_labelling and ("=" in word or word.endswith("-")))])
    found = [KubeObject(resource, name) for typed, name in pairs for resource in _resources(typed)]
    if len(found) > _MAX_OBJECTS:
        found = [KubeObject(one.resource) for one in found]
    found = list(dict.fromkeys([*found, KubeObject(ANY)] if has_files else found))
    return found if len(found) <= _MAX_OBJECTS else [KubeObject(ANY)]


def objects_in_rule(words: Sequence[str]) -> list[KubeObject]:
    """As `objects_in_command`, for patterns. The list is empty for a rule that names no resource."""
    if len(words) < 2 or "**" in words or not any(fits(words[0], verb) for verb in VERBS):
        return []
    operands = [choice for word in words[1:] for choice in word.split("|")] if "/" in words[1] else words[1:]
    return [KubeObject(resources.pattern_for(typed), name) for typed, name in _pairs(operands)]


def _pairs(operands: Sequence[str]) -> list[tuple[str, str]]:
    if any("/" in word for word in operands[:1]):
        return [(typed, name or ANY) for typed, _, name in (word.partition("/") for word in operands)]
    names = operands[1:] if len(operands) <= _MAX_OBJECTS else ()
    return [(typed, name) for typed in operands[:1] for name in names or [ANY]]


def _resources(typed: str) -> list[str]:
    found: list[str] = []
    for one in typed.split(",")[: _MAX_OBJECTS + 1]:
        is_plain = one.isascii() and one.replace(".", "").replace("-", "").isalnum()
        found += resources.ALL if one.lower() == "all" else [resources.full_name(one) if is_plain else ANY]
    return found
