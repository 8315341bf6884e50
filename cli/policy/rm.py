"""`sbx policy rm`, for hosts and paths."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence

import click

from ...policy.errors import SbxError
from ...policy.model import NetworkRule, Policy
from ...policy.network.http_rules import parse_method, parse_path_pattern
from ...store.policies import local_rules
from ...store.policies.local_rules import Rule, RuleType
from ...store.snapshot import load_snapshot
from ..options import example, force_option, sandbox_option
from ..output import confirm, say
from .add import comma_list, file_patterns, host_patterns

Placed = tuple[Policy, Rule]

_id_option = click.option("--id", "rule_id", metavar="ID", help="The rule's id, as `sbx policy ls --wide` shows it.")
_resource_option = click.option("--resource", "resources", metavar="R", multiple=True, help="A comma-separated list.")


@click.command(epilog=example("sbx policy rm network --resource api.example.com -f"))
@_id_option
@_resource_option
@sandbox_option
@click.option("--method", "methods", multiple=True, metavar="M", help="Only HTTP rules with this method.")
@click.option("--path", metavar="P", help="Only HTTP rules with this path.")
@force_option
def network(
    rule_id: str | None,
    resources: Sequence[str],
    sandbox: str | None,
    methods: Sequence[str],
    path: str | None,
    force: bool,
) -> None:
    """Remove a network rule, or some hosts from the rules that name them."""
    wanted_methods = set(map(parse_method, comma_list(methods)))
    wanted_paths = {parse_path_pattern(path)} if path else set()

    def selected(rule: Rule) -> bool:
        return isinstance(rule, NetworkRule) and wanted_methods <= set(rule.methods) and wanted_paths <= set(rule.paths)

    _remove("network", rule_id, host_patterns(resources), sandbox, force, selected)


@click.command(epilog=example("sbx policy rm filesystem --id default-fs-write-allow-all -f"))
@_id_option
@_resource_option
@sandbox_option
@force_option
def filesystem(rule_id: str | None, resources: Sequence[str], sandbox: str | None, force: bool) -> None:
    """Remove a filesystem rule, or some paths from the rules that name them."""
    _remove("filesystem", rule_id, file_patterns(resources), sandbox, force, lambda _: True)


def _remove(
    kind: RuleType,
    rule_id: str | None,
    resources: Sequence[str],
    sandbox: str | None,
    force: bool,
    selected: Callable[[Rule], bool],
) -> None:
    if not rule_id and not resources:
        raise click.UsageError("give --id or --resource")
    policies = load_snapshot().engine.policies
    everything = [(policy, rule) for policy in policies for rule in local_rules.rules_of(policy, kind)]
    candidates = [
        (policy, rule)
        for policy, rule in everything
        if selected(rule) and rule_id in (None, rule.id) and (not resources or set(resources) & set(rule.resources))
    ]
    scope = f"sandbox:{sandbox}" if sandbox else None if rule_id else "all"
    found = [
        (policy, rule) for policy, rule in candidates if policy.source == "local" and scope in (None, policy.scope)
    ]
    missing = [resource for resource in resources if not any(resource in rule.resources for _, rule in found)]
    if missing or not found:
        raise _not_found(kind, missing[0] if missing else str(rule_id), [] if found else candidates, everything)
    gone = [[one for one in rule.resources if one in resources or not resources] for _, rule in found]
    effects = [f"{rule.decision} {_some(names)}" for (_, rule), names in zip(found, gone, strict=True)]
    confirm(f"Remove {'; '.join(effects)}?", force)
    for file in {policy.file for policy, _ in found}:
        local_rules.remove(file, kind, {rule.id for _, rule in found}, set(resources))
    for (policy, rule), names, effect in zip(found, gone, effects, strict=True):
        partly = " only" if len(names) < len(rule.resources) else ""
        say(f"Rule removed from policy {policy.name}: id={rule.id} ({effect}{partly})")


def _some(resources: Sequence[str]) -> str:
    return ", ".join(resources[:3]) + (f" and {len(resources) - 3} more" if len(resources) > 3 else "")


def _not_found(kind: RuleType, wanted: str, elsewhere: list[Placed], everything: list[Placed]) -> SbxError:
    if not elsewhere:
        ported = ",".join(one for _, rule in everything for one in rule.resources if one.startswith(f"{wanted}:"))
        remedy = f"sbx policy rm {kind} --resource {shlex.quote(ported)}" if ported else "sbx policy ls --wide"
        return SbxError(f'no local {kind} rule matches "{wanted}"', remedy)
    policy, rule = elsewhere[0]
    if policy.source != "local":
        return SbxError(f'"{wanted}" is in the {policy.source} policy {policy.name}, which cannot be edited here')
    return SbxError(f'"{wanted}" is in a rule that applies to {policy.scope}', f"sbx policy rm {kind} --id {rule.id}")
