"""`sbx policy allow` and `deny`, for hosts and paths."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Literal

import click

from ...policy.errors import SbxError
from ...policy.filesystem import ACTIONS, literal_pattern
from ...policy.model import (
    DEFAULT_SANDBOX,
    FilesystemRule,
    NetworkRule,
)
from ...policy.network.hosts import Target, split_url
from ...policy.network.http_rules import parse_method, parse_path_pattern
from ...policy.network.patterns import parse_pattern
from ...store.policies import local_rules
from ...store.snapshot import PolicySource, Snapshot
from ..options import example, sandbox_option
from ..output import note, report, say

_COMMA_IN_URL = re.compile(r"://[^/?#,]*[/?#][^,]+,(?!\s|\w+://|$)")


def comma_list(arguments: Sequence[str]) -> list[str]:
    """The items of comma-separated arguments. A comma inside braces belongs to a pattern."""
    items = [item.strip() for argument in arguments for item in re.split(r",(?![^{}]*\})", argument)]
    return [item for item in items if item]


def host_patterns(arguments: Sequence[str]) -> list[str]:
    """Host patterns in normal form. A pasted URL stands for its host."""
    if any(_COMMA_IN_URL.search(argument) for argument in arguments):
        raise SbxError("a comma after a URL's path may belong to the URL or begin another host", "give the hosts alone")
    patterns = []
    for item in comma_list(arguments):
        if (url := split_url(item)) and url.rest not in ("", "/"):
            item = url.authority
            note(f"a network rule covers all of {item}, not just the URL's path; --method and --path narrow it")
        patterns.append(str(parse_pattern(item)))
    return patterns


def file_patterns(arguments: Sequence[str]) -> list[str]:
    """File patterns in normal form. A relative one starts at the current folder."""
    return [
        local_rules.NORMAL_FORM["filesystem"](
            item
            if item.partition("/")[0] in ("~", "**") or item.startswith("$")
            else os.path.normpath(os.path.join(literal_pattern(os.getcwd()), item))
        )
        for item in comma_list(arguments)
    ]


def scope_text(sandbox: str | None) -> str:
    return f"sandbox:{sandbox}" if sandbox else "global"


def warn_after_adding(decision: str, sandbox: str | None) -> Snapshot:
    """Say why a rule that was just added may do nothing."""
    snapshot = PolicySource().current()
    for problem in snapshot.problems:
        report(problem, "warning")
    if decision == "allow" and (governance := snapshot.engine.governance):
        note(f"{governance.organization} manages this machine, so a local allow has no effect", "warning")
    if sandbox not in (None, DEFAULT_SANDBOX, *snapshot.sandboxes):
        note(f'no sandbox is named "{sandbox}" yet; the rule waits for one')
    return snapshot


def _add(rule: local_rules.Rule, sandbox: str | None) -> Snapshot:
    if not rule.resources:
        raise SbxError("no resource was given")
    for added in local_rules.add(rule, sandbox):
        where = f"policy {added.policy} (scope: {scope_text(sandbox)})"
        if added.is_new:
            say(f"Added rule {added.rule.id} to {where}: {rule.decision} {added.resource}")
        else:
            say(f"Already covered by rule {added.rule.id} in {where}: {rule.decision} {added.resource}")
    return warn_after_adding(rule.decision, sandbox)


def _warn_if_denied(snapshot: Snapshot, resources: Sequence[str], sandbox: str | None) -> None:
    view = snapshot.engine.network(snapshot.subject(sandbox or DEFAULT_SANDBOX))
    for pattern in map(parse_pattern, resources):
        if pattern.kind == "name" or (pattern.kind == "range" and "/" not in pattern.host):
            decision = view.connect(Target(pattern.host, pattern.port or 443))
            if not decision.allowed and decision.rule_id:
                note(f"{pattern} is still {decision.reason}, as a deny always wins", "warning")


def _network_command(decision: Literal["allow", "deny"]) -> click.Command:
    @click.command(
        "network",
        help=f"""{decision.capitalize()} hosts.

        RESOURCES is a comma-separated list of names, wildcards (*.example.com is one label, **.example.com any number),
        addresses and ranges, each with an optional port.""",
        epilog=example(
            f"sbx policy {decision} network 'api.example.com,*.example.org:443'",
            f"sbx policy {decision} network api.example.com --method GET --path '/v1/**'",
        ),
    )
    @click.argument("resources", nargs=-1, required=True)
    @sandbox_option
    @click.option("--method", "methods", multiple=True, metavar="M", help="Only these HTTP methods, or ANY.")
    @click.option("--path", "paths", multiple=True, metavar="P", help="Only these paths. Needs --method.")
    def command(resources: Sequence[str], sandbox: str | None, methods: Sequence[str], paths: Sequence[str]) -> None:
        if (paths or methods) and not comma_list(methods):
            raise click.UsageError("an HTTP rule needs --method; give ANY for every method")
        hosts = host_patterns(resources)
        if methods and (ranges := [host for host in hosts if "/" in host]):
            raise SbxError(f'an HTTP rule cannot cover the range "{ranges[0]}"', "name a host")
        http = tuple(map(parse_method, comma_list(methods))), tuple(map(parse_path_pattern, paths))
        snapshot = _add(NetworkRule("", decision, tuple(hosts), "", *http), sandbox)
        if decision == "allow":
            _warn_if_denied(snapshot, hosts, sandbox)

    return command


def _filesystem_command(decision: Literal["allow", "deny"]) -> click.Command:
    @click.command(
        "filesystem",
        help=f"""{decision.capitalize()} mounting paths into a sandbox.

        PATHS is a comma-separated list. * stays within one name, and ** is any depth. With neither flag, the rule
        covers both reading and writing.""",
        epilog=example("sbx policy allow filesystem '~/src/**'", "sbx policy deny filesystem '**/.env'"),
    )
    @click.argument("paths", nargs=-1, required=True)
    @click.option("--read", is_flag=True, help="Cover reading.")
    @click.option("--write", is_flag=True, help="Cover writing.")
    @sandbox_option
    def command(paths: Sequence[str], read: bool, write: bool, sandbox: str | None) -> None:
        actions = ACTIONS if read == write else ("read",) if read else ("write",)
        _add(FilesystemRule("", decision, tuple(file_patterns(paths)), actions=actions), sandbox)

    return command


allow_network, deny_network = _network_command("allow"), _network_command("deny")
allow_filesystem, deny_filesystem = _filesystem_command("allow"), _filesystem_command("deny")
