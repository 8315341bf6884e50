"""`sbx policy rm`, for hosts and paths."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import click

from ...authoring import advice, typed_lists
from ...policy.errors import SbxError
from ...policy.model import NetworkRule
from ...policy.network import rule_search
from ...policy.network.http_rules import parse_method, parse_path_pattern
from ...store.policies import local_rules
from ...store.policies.local_rules import Rule, RuleType
from ...store.snapshot import PolicySource
from ..docker_flags import global_flags, global_option, query_option, refuse_two_scopes
from ..options import example, force_option, sandbox_option
from ..output import confirm, say
from .add import command_so_far, effect_text, noted

_id_option = click.option("--id", "rule_id", metavar="ID", help="The rule's id, as `sbx policy ls --wide` shows it.")
_resource_option = click.option("--resource", "resources", metavar="R", multiple=True, help="A comma-separated list.")


@global_flags
@click.command(epilog=example("sbx policy rm network --resource api.example.com -f"))
@_id_option
@_resource_option
@sandbox_option
@click.option("--method", "methods", multiple=True, metavar="M", help="Only HTTP rules with this method.")
@click.option("--path", metavar="P", help="Only HTTP rules with this path.")
@force_option
@global_option
@query_option
def network(
    rule_id: str | None,
    resources: Sequence[str],
    sandbox: str | None,
    methods: Sequence[str],
    path: str | None,
    force: bool,
) -> None:
    """Remove a network rule, or some hosts from the rules that name them."""
    wanted_methods = set(map(parse_method, typed_lists.comma_list(methods)))
    wanted_paths = {parse_path_pattern(path)} if path else set()

    def selected(rule: Rule) -> bool:
        return isinstance(rule, NetworkRule) and wanted_methods <= set(rule.methods) and wanted_paths <= set(rule.paths)

    # A rule may already hold a file's name as a host, and it must be possible to remove that.
    policies = PolicySource(large_files="skip").current().engine.policies
    unknown = [
        item for item in resources if not any(rule_search.naming(one.network, [item.lower()]) for one in policies)
    ]
    typed_lists.refuse_host_files(unknown, f"{command_so_far(sandbox)} --resource")
    _remove(
        "network", rule_id, _given(resources, typed_lists.hosts(resources, blocklist=True)), sandbox, force, selected
    )


@global_flags
@click.command(epilog=example("sbx policy rm filesystem --id default-fs-write-allow-all -f"))
@_id_option
@_resource_option
@sandbox_option
@force_option
@global_option
def filesystem(rule_id: str | None, resources: Sequence[str], sandbox: str | None, force: bool) -> None:
    """Remove a filesystem rule, or some paths from the rules that name them."""
    typed_lists.refuse_stdin(resources, f"{command_so_far(sandbox)} --resource")
    _remove("filesystem", rule_id, _given(resources, typed_lists.paths(resources)), sandbox, force, lambda _: True)


def _given(arguments: Sequence[str], resources: typed_lists.Resources) -> Sequence[str]:
    """With `--id`, a list that turned out empty would otherwise stand for the whole rule."""
    if arguments and not resources.patterns:
        raise SbxError("--resource names nothing")
    return noted(resources)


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
    refuse_two_scopes(sandbox)
    removals = local_rules.find(kind, rule_id, resources, sandbox, selected)
    effects = [effect_text(removal.rule, advice.some(removal.resources)) for removal in removals]
    confirm(f"Remove {'; '.join(effects)}?", force)
    for file in {removal.policy.file for removal in removals}:
        local_rules.remove(file, kind, {removal.rule.id for removal in removals}, set(resources))
    for (policy, rule, removed), effect in zip(removals, effects, strict=True):
        partly = " only" if len(removed) < len(rule.resources) else ""
        say(f"Rule removed from policy {policy.name}: id={rule.id} ({effect}{partly})")
