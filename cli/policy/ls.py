"""`sbx policy ls` and `inspect`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import groupby

import click

from ...policy.errors import SbxError
from ...policy.model import Policy
from ...policy.text import printable
from ...store import sandboxes
from ...store.policies import presets, profiles
from ...store.policies.packs import all_packs
from ...store.snapshot import Snapshot, load_snapshot
from ..docker_flags import global_flags, protocol_option
from ..options import example, json_option, refuse_quiet_json, sandbox_argument
from ..output import note, print_fields, print_json, print_table, say
from .rule_rows import RuleRow, conditions_text, rows_of, rows_with_id, summary, summary_rows


def _all_rows(policies: Sequence[Policy], snapshot: Snapshot) -> list[RuleRow]:
    return [row for policy in policies for row in rows_of(policy, snapshot.engine.governed)]


@global_flags
@click.command(epilog=example("sbx policy ls", "sbx policy ls build --wide --type network"))
@sandbox_argument
@click.option("--wide", is_flag=True, help="List each rule with its id and resources.")
@click.option("--source", type=click.Choice(["local", "kit", "org", "default"], False), help="Only this source.")
@click.option("--decision", type=click.Choice(["allow", "deny", "ask"], False), help="Only this decision.")
@click.option(
    "--type",
    "kind",
    type=click.Choice(["all", "network", "http", "filesystem", "command", "git", "identity"], False),
    help="Only this type.",
)
@click.option("--include-inactive", is_flag=True, help="Also list the rules that governance has switched off.")
@click.option(
    "--created-via",
    type=click.Choice(["default", "added", "provisioned", "approval"], False),
    help="Only rules from a preset, from you, from a kit or an organisation, or from an approval.",
)
@click.option("--profile", metavar="NAME", help="Only the policies that a sandbox with this profile gets.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the ids of the rules.")
@protocol_option
@json_option
def ls(
    sandbox: str | None,
    wide: bool,
    source: str | None,
    decision: str | None,
    kind: str | None,
    include_inactive: bool,
    created_via: str | None,
    profile: str | None,
    quiet: bool,
    protocols: frozenset[str],
    as_json: bool,
) -> None:
    """List the policies, or those that apply to one sandbox."""
    refuse_quiet_json(quiet, as_json)
    snapshot = load_snapshot()
    policies = list(snapshot.engine.policies)
    if sandbox is not None:
        if sandbox not in snapshot.token_sandboxes and not any(
            policy.scope == f"sandbox:{sandbox}" for policy in policies
        ):
            sandboxes.get(sandbox)
        policies = [policy for policy in policies if policy.applies_to(snapshot.subject(sandbox))]
    if profile is not None:
        scopes = ("all", f"profile:{profiles.check(snapshot, profile)}")
        policies = [policy for policy in policies if policy.scope in scopes]
    governed, only_counted = snapshot.engine.governed, not (wide or quiet or as_json or created_via)
    matching = [
        row
        for policy in policies
        # Inactive rules are counted one by one, to say how many are hidden.
        for row in (summary_rows if only_counted and policy.is_active("allow", governed) else rows_of)(policy, governed)
        if source in (None, row.policy.source)
        and decision in (None, row.decision)
        and kind in (None, "all", row.type, row.family)
        and created_via in (None, row.created_via)
        and (not protocols or protocols & row.protocols)
    ]
    rows = [row for row in matching if row.active or include_inactive]
    if quiet:
        for rule_id in dict.fromkeys(row.id for row in rows):
            say(rule_id)
        return
    sync, hidden = None, len(matching) - len(rows)
    if snapshot.engine.governed:
        from ...store.org import sync as org_sync

        sync = org_sync.status()
    if as_json:
        governance = {"governance": {**sync.as_json(), "hidden_rules": hidden}} if sync else {}
        print_json({"rules": [row.as_json() for row in rows], **governance})
        return
    if sync:
        unseen = f" | Hidden: {hidden} inactive rules. Show with: sbx policy ls --include-inactive" if hidden else ""
        say(f"Governance: {sync}{unseen}")
        say()
    if not rows:
        say("No policies match the selected filters")
        if not snapshot.engine.policies:
            note("there is no policy yet, so every host is refused; choose one with: sbx policy init balanced")
    elif wide:
        _print_rules(rows, include_inactive)
    else:
        _print_policies(rows, include_inactive)


def _print_policies(rows: Sequence[RuleRow], with_status: bool) -> None:
    table = []
    for _, group in groupby(rows, lambda row: id(row.policy)):
        of_policy = list(group)
        policy = of_policy[0].policy
        for status in ("active", "inactive"):
            if text := summary(row for row in of_policy if row.status == status):
                status_cell = [status] if with_status else []
                table.append([policy.name, policy.source, policy.scope, *status_cell, text])
    status_header = ["STATUS"] if with_status else []
    print_table(["POLICY", "SOURCE", "APPLIES TO", *status_header, "SUMMARY"], table)


def _print_rules(rows: Sequence[RuleRow], with_status: bool) -> None:
    with_http = any(row.methods for row in rows)
    headers = ["POLICY", "SOURCE", "APPLIES TO", "RULE_ID", "TYPE", "DECISION"]
    if with_http:
        headers += ["METHOD", "PATH"]
    if with_status:
        headers.append("STATUS")
    table = []
    for row in rows:
        cells = [row.policy.name, row.policy.source, row.policy.scope, row.id, row.type, row.decision]
        if with_http:
            cells += [",".join(row.methods) or "-", ",".join(row.paths) or "-"]
        if with_status:
            cells.append(row.status)
        # A pipe gets one line for each resource, for grep. A terminal gets one for each rule.
        resources = [", ".join(row.resources)] if sys.stdout.isatty() else row.resources
        table += [[*cells, resource + conditions_text(row.conditions)] for resource in resources]
    print_table([*headers, "RESOURCES"], table, below=("APPLIES TO", "METHOD", "PATH", "RESOURCES"))


@global_flags
@click.command(epilog=example("sbx policy inspect local-policy", "sbx policy inspect Balanced"))
@click.argument("name", metavar="POLICY_OR_RULE")
@json_option
def inspect(name: str, as_json: bool) -> None:
    """Show a policy, a preset or one rule, by name or id."""
    snapshot = load_snapshot()
    # With no file, a pack's rules are shown as not editable.
    policies = list(snapshot.engine.policies) + [pack._replace(file="") for pack in all_packs()]
    chosen = [policy for policy in policies if policy.name.lower() == name.lower()]
    rows = [] if chosen else _rows_named(name, policies, snapshot)
    if not chosen and not rows and (preset := presets.named(name)):
        chosen = [presets.load(preset)]
    if not chosen and not rows:
        raise SbxError(f'no policy, preset or rule is named "{name}"', "sbx policy ls --wide")
    rows = _all_rows(chosen, snapshot) if chosen else rows
    if as_json:
        policy = chosen[0] if chosen else rows[0].policy
        about = {"name": policy.name, "id": policy.name, "source": policy.source, "applies_to": policy.scope}
        entries = [{**row.as_json(), "remove_command": row.remove_command} for row in rows]
        print_json({"selected": "policy" if chosen else "rule", "policy": about, "rules": entries})
        return
    for policy in chosen:
        print_fields(
            [
                *_policy_fields(policy),
                ("Summary", summary(summary_rows(policy, snapshot.engine.governed)) or "no rules"),
            ]
        )
        say()
    for position, row in enumerate(rows):
        if position:
            say()
        _print_rule(row, [] if len(chosen) == 1 else _policy_fields(row.policy))


def _rows_named(name: str, policies: Sequence[Policy], snapshot: Snapshot) -> list[RuleRow]:
    """The rules with this id, or else those with this name."""
    governed = snapshot.engine.governed
    with_id = [row for policy in policies for row in rows_with_id(policy, governed, name)]
    return with_id or [row for policy in policies for row in rows_of(policy, governed) if row.name == name]


def _policy_fields(policy: Policy) -> list[tuple[str, object]]:
    return [("Policy", policy.name), ("Source", policy.source), ("Applies to", policy.scope), ("File", policy.file)]


def _print_rule(row: RuleRow, of_policy: list[tuple[str, object]]) -> None:
    print_fields(
        [
            ("Rule", row.name or row.id),
            ("Rule ID", row.id),
            ("Description", row.description),
            *of_policy,
            ("Type", row.type),
            ("Decision", row.decision),
            ("Methods", ", ".join(row.methods)),
            ("Paths", ", ".join(row.paths)),
            ("Status", row.status),
            ("Remove", row.remove_command),
        ]
    )
    if row.conditions:
        say(f"Holds only{conditions_text(row.conditions)}")
    say(f"Resources ({len(row.resources)}):")
    # One write, as there may be a million.
    click.echo("\n".join(f"  {printable(resource, sys.maxsize)}" for resource in row.resources))
