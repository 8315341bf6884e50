"""Adding and removing the network and filesystem rules of local policies."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from ...policy.filesystem import parse_file_pattern
from ...policy.model import (
    FilesystemRule,
    NetworkRule,
    Policy,
)
from ...policy.network.patterns import parse_pattern
from .edit import editing, local_path, new_id

Rule = NetworkRule | FilesystemRule
RuleType = Literal["network", "filesystem"]

NORMAL_FORM: dict[RuleType, Callable[[str], str]] = {
    "network": lambda text: str(parse_pattern(text)),
    "filesystem": parse_file_pattern,
}


class Added(NamedTuple):
    """`rule` is the new rule, or the one that already said the same."""

    resource: str
    rule: Rule
    policy: str
    is_new: bool


def rules_of(policy: Policy, kind: RuleType) -> Sequence[Rule]:
    return policy.network if kind == "network" else policy.filesystem


def add(rule: Rule, sandbox: str | None = None) -> list[Added]:
    """Add one rule for each of `rule`'s resources, with an id of its own, unless the file already has the like."""
    kind: RuleType = "network" if isinstance(rule, NetworkRule) else "filesystem"
    results = []
    with editing(local_path(sandbox), sandbox) as draft:
        alike = [old for old in rules_of(draft.policy, kind) if _effect(old) == _effect(rule)]
        known = {resource: old for old in alike for resource in old.resources}
        for resource in dict.fromkeys(map(NORMAL_FORM[kind], rule.resources)):
            new = rule._replace(id=new_id(), resources=(resource,))
            if resource not in known:
                draft.add(kind, new._asdict())
            results.append(Added(resource, known.get(resource, new), draft.policy.name, resource not in known))
    return results


def remove(path: str, kind: RuleType, ids: Collection[str], resources: Collection[str] = ()) -> None:
    """Remove rules from a file; or, given `resources` in normal form, only those, and any rule that is left empty."""
    with editing(path) as draft:
        whole = []
        for position, rule in enumerate(rules_of(draft.policy, kind)):
            if rule.id not in ids:
                continue
            if resources and any(resource not in resources for resource in rule.resources):
                draft.remove_resources(kind, position, lambda text: NORMAL_FORM[kind](text) in resources)
            else:
                whole.append(position)
        draft.remove(kind, whole)


def _effect(rule: Rule) -> tuple[object, ...]:
    if isinstance(rule, NetworkRule):
        return rule.decision, set(rule.methods), set(rule.paths)
    return rule.decision, set(rule.actions)
