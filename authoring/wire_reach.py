"""Saying how far a new command rule holds on the wire, so that nobody counts on a protection that is not there."""

from __future__ import annotations

from collections.abc import Iterator

from ..apis.family import spelling_of
from ..apis.rules import inherits_calls, wire_lines
from ..credentials import index as secrets
from ..credentials.kubernetes.clusters import SERVICE
from ..credentials.model import Secret
from ..guard.rules.matching import names_program, rule_line
from ..policy.api_families import API_FAMILIES, FamilyEntry, entry_of
from ..policy.commands import fits
from ..policy.model import CommandRule
from ..store import settings
from ..store.policies.packs import all_packs
from ..store.snapshot import Snapshot
from .unguarded_clusters import guarded_servers


def gaps(rule: CommandRule, snapshot: Snapshot, sandbox: str) -> Iterator[str]:
    """A sentence for each way in which the rule does less on the wire than its words suggest."""
    families = [entry_of(rule.writes)] if rule.writes else _families_called(rule)
    yield from _foreign_conditions(rule, families)
    if not rule.writes and not _is_shown(rule, families):
        yield from _not_shown(rule, families)
        if rule.action != "allow":
            return
    stored = secrets.load().secrets_for(sandbox)
    # Terraform may call either API, so only its conditions say which is meant.
    meant = [one.name for one in families if len(families) == 1 or any(name in one.conditions for name, _ in rule.when)]
    if "kubernetes" in meant:
        yield from _kubernetes_gaps(rule, snapshot, sandbox, [one for one in stored if one.is_for_service(SERVICE)])
    if "postgres" in meant and not any(one.is_for_service("postgres") for one in stored):
        yield "no database is guarded yet, so the rule holds in a shell only; guard one: sbx secret set postgres"
    if {"git", "github"} & {one.name for one in families} and rule.command[0] in ("git", "gh") and not rule.writes:
        yield "on the wire it holds where the host is read, as it is with a stored token or a confinement"
    if "aws" in meant:
        yield from _aws_gaps(rule, snapshot, [one for one in stored if one.is_for_service("aws")])


def _families_called(rule: CommandRule) -> list[FamilyEntry]:
    """Git calls an API only to push, and `sql` is the name of a statement and not of a client."""
    if rule.command[0] == "sql":
        return [entry_of("postgres")]
    if rule.command[0] == "git" and "push" not in rule.command[1:2]:
        return []
    return [one for one in API_FAMILIES if any(names_program(rule.command, name) for name in one.clients.split("|"))]


def _is_shown(rule: CommandRule, families: list[FamilyEntry]) -> bool:
    return any(spelling_of(one.name).shows(line) for one in families for line in wire_lines(rule, rule_line))


def _foreign_conditions(rule: CommandRule, families: list[FamilyEntry]) -> Iterator[str]:
    for name, _ in rule.when:
        if families and not any(name in one.conditions for one in families):
            effect = (
                "the exception excuses no call" if rule.action == "allow" else "it narrows the rule in a shell alone"
            )
            yield f"the API calls of {rule.command[0]} show no {name}, so {effect}"


def _not_shown(rule: CommandRule, families: list[FamilyEntry]) -> Iterator[str]:
    shipped = [one for pack in all_packs() for one in pack.commands]
    has_calls = any(inherits_calls(one.name, rule, shipped) for one in families)
    if rule.action == "allow":
        if has_calls:
            yield (
                "on the wire the exception covers what the shipped rules on this command refuse, from any program, "
                "and whatever else the command itself does while it runs"
            )
        elif families:
            yield (
                "the wire cannot tell this command's calls from others, so the exception holds there only for the "
                "calls that the command itself makes while it runs"
            )
        return
    wider = (spelling_of(one.name).overreach(line) for one in families for line in wire_lines(rule, rule_line))
    if sentence := next(filter(None, wider), ""):
        yield sentence
        return
    verb = "ask" if rule.action == "ask" else "deny"
    closest = (
        f"; `sbx policy {verb} writes {families[0].name}` holds on both" if families and families[0].writers else ""
    )
    if has_calls:
        yield f"on the wire this rule stops only the calls that the shipped rules on this command name{closest}"
    else:
        yield f"this rule holds in a shell only, not on the wire, so a program can still do the same by itself{closest}"


def _kubernetes_gaps(rule: CommandRule, snapshot: Snapshot, sandbox: str, stored: list[Secret]) -> Iterator[str]:
    if not guarded_servers(snapshot, sandbox):
        yield "no cluster is guarded yet, so the rule holds in a shell only; guard one: sbx secret set kubernetes"
        return
    patterns = dict(rule.when).get("kube_context", ())
    named = [one for one in stored if any(fits(pattern, one.label) for pattern in patterns)]
    if patterns and not named:
        yield f"no stored context is named {' or '.join(patterns)}; see them with: sbx secret ls --service kubernetes"
    servers = {_server(one) for one in named}
    if rule.action != "allow" and (
        others := [one.label for one in stored if one not in named and _server(one) in servers]
    ):
        yield f"the rule does not name every context that leads to the same server; it leaves out {', '.join(others)}"


def _server(secret: Secret) -> tuple[str, str]:
    return secret.detail("address"), secret.detail("base_path")


def _aws_gaps(rule: CommandRule, snapshot: Snapshot, stored: list[Secret]) -> Iterator[str]:
    if not stored and settings.load().in_force(snapshot.engine.governance).wire_decrypt == "never":
        yield "wire.decrypt is never, so the rule holds in a shell only"
    if "aws_account" in dict(rule.when):
        for secret in (one for one in stored if not one.detail("account")):
            yield (
                f"the account of the secret {secret.title} is not known, so its calls take the stricter verdict; "
                "set it again with --account ID"
            )
