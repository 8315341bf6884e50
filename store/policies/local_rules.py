"""Adding and removing the rules of local policies."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from ...policy.errors import SbxError
from ...policy.filesystem import parse_file_pattern
from ...policy.model import (
    CommandRule,
    FilesystemRule,
    GitRule,
    NetworkRule,
    Policy,
)
from ...policy.network import rule_search
from ...policy.network.patterns import normal_form
from .. import files
from ..snapshot import PolicySource, load_snapshot
from .edit import editing, local_path, new_id

Rule = NetworkRule | FilesystemRule
RuleType = Literal["network", "filesystem"]

NORMAL_FORM: dict[RuleType, Callable[[str], str]] = {
    "network": normal_form,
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
    resources: Sequence[str]


def _rules_with(
    policy: Policy, kind: RuleType, resources: Collection[str], ids: Collection[str] = ()
) -> Sequence[tuple[int, Rule, Sequence[str]]]:
    """The rules that name any of `resources` or, if there are none, have one of `ids`.

    Each comes after its position, and before those of its resources that were asked for.
    """
    if kind == "network" and resources:
        return rule_search.naming(policy.network, resources)
    if kind == "network":
        return [found for rule_id in ids for found in rule_search.with_id(policy.network, rule_id)]
    return [
        (position, rule, named)
        for position, rule in enumerate(policy.filesystem)
        if (named := [one for one in rule.resources if (one in resources if resources else rule.id in ids)])
    ]


def add(rule: Rule, sandbox: str | None = None) -> list[Added]:
    """Add one rule for each of `rule`'s resources, with an id of its own, unless the file already has the like."""
    kind: RuleType = "network" if isinstance(rule, NetworkRule) else "filesystem"
    results = []
    with editing(local_path(sandbox), sandbox) as draft:
        resources = dict.fromkeys(map(NORMAL_FORM[kind], rule.resources))
        naming = _rules_with(draft.policy, kind, resources)
        known = {resource: old for _, old, named in naming if _effect(old) == _effect(rule) for resource in named}
        for resource in resources:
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
    kind: RuleType, rule_id: str | None, resources: Sequence[str], sandbox: str | None, selected: Callable[[Rule], bool]
) -> list[Removal]:
    """What `rm` would remove. If the id or any resource is in no local rule, the error says where else it is.

    It waits for a large file that is still being read only if that file may hold some of it.
    """
    source = PolicySource(large_files="skip")
    snapshot = source.current()
    if source.loading and not snapshot.problems:
        with suppress(SbxError):
            removals = _find(snapshot.engine.policies, kind, rule_id, resources, sandbox, selected)
            if not any(_may_hold(path, resources or [str(rule_id)]) for path in source.loading):
                return removals
    if source.loading or snapshot.problems:
        snapshot = load_snapshot()
    return _find(snapshot.engine.policies, kind, rule_id, resources, sandbox, selected)


def _may_hold(path: str, wanted: Sequence[str]) -> bool:
    """A file may spell an address, a path or an international name in other ways, but not a plain name or an id."""
    names = [re.fullmatch(r"(?:\*\*?\.)?([a-z0-9_.-]+)(?::\d+)?", one.lower()) for one in wanted]
    if not all(name and not re.search(r"xn--|^localhost$|\.\d+$", name[1]) for name in names):
        return True
    text = files.read_text(path).lower()
    return "\\" in text or not text.isascii() or any(name[1] in text for name in names if name)


def _find(
    policies: Sequence[Policy],
    kind: RuleType,
    rule_id: str | None,
    resources: Sequence[str],
    sandbox: str | None,
    selected: Callable[[Rule], bool],
) -> list[Removal]:
    matching = [
        Removal(policy, rule, named)
        for policy in policies
        for _, rule, named in _rules_with(policy, kind, set(resources), [rule_id] if rule_id else [])
        if rule_id in (None, rule.id) and selected(rule)
    ]
    removals = [one for one in matching if can_remove_from(one.policy, sandbox, rule_id)]
    found = {resource for removal in removals for resource in removal.resources} if resources else set()
    missing = next((resource for resource in resources if resource not in found), None)
    if removals and missing is None:
        return removals
    elsewhere = next((one for one in matching if missing is None or missing in one.resources), None)
    raise _not_found(policies, kind, missing, rule_id, elsewhere)


def _not_found(
    policies: Sequence[Policy], kind: RuleType, missing: str | None, rule_id: str | None, elsewhere: Removal | None
) -> SbxError:
    wanted = missing or str(rule_id)
    if elsewhere is None:
        is_host = kind == "network" and missing is not None
        near = (found for policy in policies if is_host for found in rule_search.with_ports(policy.network, wanted))
        with_ports = ",".join(pattern for found in near for pattern in found.patterns)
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
        covered = {"writes": rule.writes} if rule.writes else {"command": rule.command}
        draft.add("rules", {"id": rule.id, "action": rule.action, **covered, **dict(rule.when)})
    return rule, draft.policy.name


def remove_commands(path: str, selected: Callable[[CommandRule], bool]) -> list[CommandRule]:
    """Remove the selected command rules from a file, and give them."""
    with editing(path) as draft:
        draft.remove("rules", [position for position, rule in enumerate(draft.policy.commands) if selected(rule)])
    return list(filter(selected, draft.policy.commands))


def add_git(rule: GitRule, sandbox: str | None) -> tuple[GitRule, str]:
    """As `add_command`, for an entry of the git confinement."""
    with editing(local_path(sandbox), sandbox) as draft:
        for old in draft.policy.git:
            if old._replace(id=rule.id) == rule:
                return old, draft.policy.name
        draft.add("git", rule._asdict())
    return rule, draft.policy.name


def remove_git(path: str, selected: Callable[[GitRule], bool]) -> list[GitRule]:
    with editing(path) as draft:
        draft.remove("git", [position for position, rule in enumerate(draft.policy.git) if selected(rule)])
    return list(filter(selected, draft.policy.git))


def remove(path: str, kind: RuleType, ids: Collection[str], resources: Collection[str] = ()) -> None:
    """Remove rules from a file; or, given `resources` in normal form, only those, and any rule that is left empty."""
    with editing(path) as draft:
        whole = []
        for position, rule, named in _rules_with(draft.policy, kind, resources, set(ids)):
            if rule.id not in ids:
                continue
            if len(named) < len(rule.resources):
                draft.remove_resources(kind, position, lambda text: NORMAL_FORM[kind](text) in resources)
            else:
                whole.append(position)
        draft.remove(kind, whole)


def _effect(rule: Rule) -> tuple[object, ...]:
    """What a rule does to its resources, for telling whether two rules say the same."""
    if isinstance(rule, NetworkRule):
        return rule.decision, set(rule.methods), set(rule.paths)
    return rule.decision, set(rule.actions)
