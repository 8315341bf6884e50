"""Adding and removing the rules of local policies."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from ...policy.errors import SbxError
from ...policy.filesystem import parse_file_pattern
from ...policy.model import (
    CommandRule,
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
    """The outcome of adding one resource. `rule` is the new rule, or the one that already said the same."""

    resource: str
    rule: Rule
    policy: str
    is_new: bool


class Removal(NamedTuple):
    """A rule of a local policy, and those of its resources that are to be removed."""

    policy: Policy
    rule: Rule
    resources: list[str]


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


def can_remove_from(policy: Policy, sandbox: str | None, rule_id: str | None) -> bool:
    """Whether `rm` may edit a policy. With no sandbox, an id is looked for in every scope, and a resource in `all`."""
    if policy.source != "local":
        return False
    if sandbox:
        return policy.scope == f"sandbox:{sandbox}"
    return bool(rule_id) or policy.scope == "all"


def find(
    policies: Sequence[Policy],
    kind: RuleType,
    rule_id: str | None,
    resources: Sequence[str],
    sandbox: str | None,
    selected: Callable[[Rule], bool],
) -> list[Removal]:
    """What `rm` would remove. If the id or any resource is in no local rule, the error says where else it is."""
    wanted = set(resources)
    matching = []
    for policy in policies:
        for rule in rules_of(policy, kind):
            named = [resource for resource in rule.resources if resource in wanted or not wanted]
            if named and rule_id in (None, rule.id) and selected(rule):
                matching.append(Removal(policy, rule, named))
    removals = [one for one in matching if can_remove_from(one.policy, sandbox, rule_id)]
    found = {resource for removal in removals for resource in removal.resources}
    missing = next((resource for resource in resources if resource not in found), None)
    if removals and missing is None:
        return removals
    elsewhere = next((one for one in matching if missing is None or missing in one.resources), None)
    raise _not_found(policies, kind, missing or str(rule_id), elsewhere)


def _not_found(policies: Sequence[Policy], kind: RuleType, wanted: str, elsewhere: Removal | None) -> SbxError:
    if elsewhere is None:
        stored = (resource for policy in policies for rule in rules_of(policy, kind) for resource in rule.resources)
        with_ports = ",".join(resource for resource in stored if resource.startswith(f"{wanted}:"))
        remedy = f"sbx policy rm {kind} --resource {shlex.quote(with_ports)}" if with_ports else "sbx policy ls --wide"
        return SbxError(f'no local {kind} rule matches "{wanted}"', remedy)
    policy, rule = elsewhere.policy, elsewhere.rule
    if policy.source != "local":
        return SbxError(f'"{wanted}" is in the {policy.source} policy {policy.name}, which cannot be edited here')
    return SbxError(f'"{wanted}" is in a rule that applies to {policy.scope}', f"sbx policy rm {kind} --id {rule.id}")


def add_command(rule: CommandRule, sandbox: str | None) -> tuple[CommandRule, str]:
    """Add a command rule unless the file has the like. Gives the rule that is in the file, and the policy's name."""
    with editing(local_path(sandbox), sandbox) as draft:
        for old in draft.policy.commands:
            if old._replace(id=rule.id) == rule:
                return old, draft.policy.name
        draft.add("rules", {"id": rule.id, "action": rule.action, "command": rule.command})
    return rule, draft.policy.name


def remove_commands(path: str, selected: Callable[[CommandRule], bool]) -> list[CommandRule]:
    """Remove the selected command rules from a file, and give them."""
    with editing(path) as draft:
        draft.remove("rules", [position for position, rule in enumerate(draft.policy.commands) if selected(rule)])
    return list(filter(selected, draft.policy.commands))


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
    """What a rule does to its resources, for telling whether two rules say the same."""
    if isinstance(rule, NetworkRule):
        return rule.decision, set(rule.methods), set(rule.paths)
    return rule.decision, set(rule.actions)
