"""`sbx policy allow` and `deny`, for hosts and paths."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import Literal

import click

from ...authoring import advice, typed_lists
from ...authoring.typed_lists import comma_list as comma_list
from ...policy.errors import SbxError
from ...policy.filesystem import ACTIONS
from ...policy.model import DEFAULT_SANDBOX, FilesystemRule, NetworkRule
from ...policy.network.http_rules import parse_method, parse_path_pattern
from ...store import sandboxes
from ...store.policies import local_rules
from ...store.policies.parse import check_one_path, is_name
from ...store.snapshot import PolicySource, Snapshot
from ..docker_flags import global_flags, global_option, protocol_option, query_option, refuse_two_scopes
from ..options import example, sandbox_option
from ..output import note, report, say


def scope_text(sandbox: str | None) -> str:
    return f"sandbox:{sandbox}" if sandbox else "global"


def command_so_far(sandbox: str | None, *options: str) -> str:
    """The running command with its options and without its resources, for a remedy to go on from."""
    scope = ["--sandbox", sandbox] if sandbox else []
    return " ".join([click.get_current_context().command_path, *map(shlex.quote, [*scope, *options])])


def effect_text(rule: local_rules.Rule, resources: str) -> str:
    """What a rule does to some of its resources, as in `deny api.example.com (DELETE /v1/**)`."""
    if isinstance(rule, NetworkRule):
        limits = advice.requests_covered(rule)
    else:
        limits = "" if set(rule.actions) == set(ACTIONS) else rule.actions[0]
    return f"{rule.decision} {resources} ({limits})" if limits else f"{rule.decision} {resources}"


def noted(resources: typed_lists.Resources) -> tuple[str, ...]:
    """Show how the arguments were read, and give their patterns."""
    for text in resources.notes:
        note(text)
    return tuple(resources.patterns)


def warn_after_adding(decision: str, sandbox: str | None) -> Snapshot:
    """Say why a rule that was just added may do nothing."""
    snapshot = PolicySource(large_files="skip").current()
    for problem in snapshot.problems:
        report(problem, "warning")
    if decision == "allow" and (governance := snapshot.engine.governance):
        note(f"{governance.organization} manages this machine, so a local allow has no effect", "warning")
    if sandbox is not None and not snapshot.has_sandbox(sandbox):
        note(f'no sandbox is named "{sandbox}" yet; the rule waits for one')
    return snapshot


def _add(rule: local_rules.Rule, sandbox: str | None) -> Snapshot:
    if not rule.resources:
        raise SbxError("no resource was given")
    for added in local_rules.add(rule, sandbox):
        outcome = f"Added rule {added.rule.id} to" if added.is_new else f"Already covered by rule {added.rule.id} in"
        say(f"{outcome} policy {added.policy} (scope: {scope_text(sandbox)}): {effect_text(rule, added.resource)}")
    return warn_after_adding(rule.decision, sandbox)


def _refuse_sandbox_argument(arguments: Sequence[str], options: Sequence[str], otherwise: str) -> None:
    """Docker's older form is `SANDBOX RESOURCES`. Read as resources alone, it would give a rule to every sandbox."""
    if len(arguments) < 2:
        return
    for name in filter(is_name, arguments):
        if name == DEFAULT_SANDBOX or sandboxes.exists(name):
            others = shlex.join(argument for argument in arguments if argument != name)
            raise SbxError(
                f'"{name}" is a sandbox, which is given with --sandbox ({otherwise.format(name)})',
                f"{command_so_far(name, *options)} {others}",
            )


def _adds_tcp_rule(decision: str, protocols: frozenset[str]) -> bool:
    """Rules are for TCP. UDP is always refused, so it cannot be allowed and need not be denied."""
    if decision == "allow" and "udp" in protocols:
        raise SbxError("UDP cannot be allowed, as only TCP is relayed", "leave out --protocol, to allow TCP")
    return protocols != {"udp"}


def _network_rule(
    decision: Literal["allow", "deny"], resources: Sequence[str], methods: Sequence[str], paths: Sequence[str]
) -> NetworkRule:
    if (paths or methods) and not comma_list(methods):
        raise click.UsageError("an HTTP rule needs --method; give ANY for every method")
    hosts = noted(typed_lists.hosts(resources, blocklist=decision == "deny"))
    if methods and (ranges := [host for host in hosts if "/" in host]):
        raise SbxError(f'an HTTP rule cannot cover the range "{ranges[0]}"', "name a host")
    return NetworkRule(
        "",
        decision,
        hosts,
        methods=tuple(map(parse_method, comma_list(methods))),
        paths=tuple(parse_path_pattern(check_one_path(path)) for path in paths),
    )


def add_network_rule(rule: NetworkRule, sandbox: str | None) -> None:
    warnings: list[str] = []
    if rule.decision == "allow":
        before = PolicySource(large_files="skip").current()
        warnings += advice.lifted_limits(before, rule, before.subject(sandbox) if sandbox else None)
    after = _add(rule, sandbox)
    for warning in (
        *warnings,
        *advice.idle_limits(after, rule, sandbox),
        *advice.overruled_allows(after, rule, sandbox),
    ):
        note(warning, "warning")
    if shallow := advice.one_label_wildcards(rule.resources):
        note(shallow)


def _network_command(decision: Literal["allow", "deny"]) -> click.Command:
    @global_flags
    @click.command(
        "network",
        help=f"""{decision.capitalize()} hosts.

        RESOURCES is a list of names, wildcards (*.example.com is one label, **.example.com any number), addresses and
        ranges, each with an optional port. Commas, spaces or new lines separate them, and # begins a comment.""",
        epilog=example(
            f"sbx policy {decision} network 'api.example.com,*.example.org:443'",
            f"sbx policy {decision} network api.example.com --method GET --path '/v1/**'",
            f'sbx policy {decision} network "$(cat hosts.txt)"',
        ),
    )
    @click.argument("resources", nargs=-1, required=True)
    @sandbox_option
    @click.option("--method", "methods", multiple=True, metavar="M", help="Only these HTTP methods, or ANY.")
    @click.option("--path", "paths", multiple=True, metavar="P", help="Only these paths. Needs --method.")
    @global_option
    @protocol_option
    @query_option
    def command(
        resources: Sequence[str],
        sandbox: str | None,
        methods: Sequence[str],
        paths: Sequence[str],
        protocols: frozenset[str],
    ) -> None:
        options = [*(f"--method={method}" for method in methods), *(f"--path={path}" for path in paths)]
        refuse_two_scopes(sandbox)
        _refuse_sandbox_argument(resources, options, "for a host of that name, write {}. with a final dot")
        typed_lists.refuse_host_files(resources, command_so_far(sandbox, *options))
        rule = _network_rule(decision, resources, methods, paths)
        if not _adds_tcp_rule(decision, protocols):
            say("No rule was added: UDP is never relayed, to any host")
            return
        add_network_rule(rule, sandbox)
        if len(resources) > 1 and not sandbox and typed_lists.is_bare_word(resources[0]):
            note(
                f'no sandbox is named "{resources[0]}", so it was taken for a host, and the rules are global', "warning"
            )

    return command


def _filesystem_command(decision: Literal["allow", "deny"]) -> click.Command:
    @global_flags
    @click.command(
        "filesystem",
        help=f"""{decision.capitalize()} mounting paths into a sandbox.

        PATHS is a list, with commas or new lines between its entries. * stays within one name, and ** is any depth.
        With neither flag, the rule covers both reading and writing.""",
        epilog=example("sbx policy allow filesystem '~/src/**'", "sbx policy deny filesystem '**/.env'"),
    )
    @click.argument("paths", nargs=-1, required=True)
    @click.option("--read", is_flag=True, help="Cover reading.")
    @click.option("--write", is_flag=True, help="Cover writing.")
    @sandbox_option
    @global_option
    def command(paths: Sequence[str], read: bool, write: bool, sandbox: str | None) -> None:
        chosen = tuple(action for action, given in (("read", read), ("write", write)) if given)
        options = [f"--{action}" for action in chosen]
        refuse_two_scopes(sandbox)
        _refuse_sandbox_argument(paths, options, "for a path of that name, write ./{}")
        typed_lists.refuse_stdin(paths, command_so_far(sandbox, *options))
        _add(FilesystemRule("", decision, noted(typed_lists.paths(paths)), actions=chosen or ACTIONS), sandbox)
        if lists := [path for path in paths if typed_lists.is_list_file(path)]:
            remedy = f'{command_so_far(sandbox, *options)} "$(cat {shlex.quote(lists[0])})"'
            note(f"the rule is on the file {lists[0]} itself; for the paths that it lists: {remedy}")

    return command


allow_network, deny_network = _network_command("allow"), _network_command("deny")
allow_filesystem, deny_filesystem = _filesystem_command("allow"), _filesystem_command("deny")
