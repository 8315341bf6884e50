"""`sbx policy suggest`, `export` and `profile ls`: policies that are made to be reviewed and reused."""

from __future__ import annotations

import time

import click

from ...policy.errors import SbxError
from ...store import sandboxes
from ...store.policies import profiles
from ...store.policies.parse import check_name
from ...store.snapshot import Snapshot, load_snapshot
from ..docker_flags import global_flags
from ..options import complete_sandbox, example, json_option, sandbox_name, seconds
from ..output import note, print_json, print_table, say


def _whole_snapshot() -> Snapshot:
    """The snapshot, or an error if the organisation's policy is unavailable: a file made then would lack its denies."""
    snapshot = load_snapshot()
    if refusal := snapshot.engine.refusal:
        raise SbxError(refusal.reason, refusal.remedy)
    return snapshot


@global_flags
@click.command(epilog=example("sbx policy suggest build --since 2h > build.toml"))
@click.argument("sandbox", required=False, callback=sandbox_name, shell_complete=complete_sandbox)
@click.option("--since", metavar="AGE", callback=seconds, help="Only hosts asked for this recently, as 30m or 7d.")
@click.option("--exact", is_flag=True, help="Write no wildcards.")
def suggest(sandbox: str | None, since: float | None, exact: bool) -> None:
    """Print a policy file that would allow the hosts in the log that no rule allowed. Nothing is changed."""
    from ...authoring.suggest import as_policy_text, suggest

    snapshot = _whole_snapshot()
    suggestion = suggest(snapshot, sandbox, None if since is None else time.time() - since, exact=exact)
    click.echo(as_policy_text(suggestion, sandbox), nl=False)
    if not suggestion.entries:
        note("the log has no host that a new allow rule would open")
    elif governance := snapshot.engine.governance:
        note(f"{governance.organization} manages this machine, so only it can put these rules into effect")


@global_flags
@click.command(epilog=example("sbx policy export build > build.toml", "sbx policy export build --format kit --own"))
@click.argument("sandbox", shell_complete=complete_sandbox)
@click.option("--format", "kind", type=click.Choice(["policy", "kit"], False), default="policy", show_default=True)
@click.option("--own", is_flag=True, help="Leave out the rules that are not for this sandbox alone.")
@click.option("--profile", metavar="NAME", help="Make the policy apply to this profile, not to the sandbox.")
def export(sandbox: str, kind: str, own: bool, profile: str | None) -> None:
    """Print the active rules that apply to a sandbox, as a policy file or as a kit."""
    from ...authoring import export as policy_export
    from ...store.policies.render import policy_text

    if profile is not None and kind == "kit":
        raise click.UsageError("a kit has no profile")
    snapshot = _whole_snapshot()
    if sandbox not in snapshot.token_sandboxes and not any(
        policy.scope == f"sandbox:{sandbox}" for policy in snapshot.engine.policies
    ):
        sandboxes.get(sandbox)
    policy = policy_export.gather(snapshot, sandbox, own_only=own)
    if profile is not None:
        policy = policy._replace(name=profile, scope=f"profile:{check_name(profile, 'profile')}")
    click.echo(policy_export.kit_text(policy) if kind == "kit" else policy_text(policy), nl=False)
    if kind == "kit" and (policy.filesystem or policy.commands or policy.git):
        note("a kit holds network rules only, so the filesystem, command and git rules were left out")


@global_flags
@click.command(epilog=example("sbx policy profile ls"))
@json_option
def profile_ls(as_json: bool) -> None:
    """List the profiles, which are the names in `applies_to = "profile:NAME"`."""
    snapshot = load_snapshot()
    found = profiles.defined(snapshot)
    if as_json:
        print_json({"profiles": list(found), "policy_rules_unavailable": snapshot.engine.refusal is not None})
    elif found:
        rows = [
            (
                name,
                ",".join(dict.fromkeys(policy.source for policy in policies)),
                ", ".join(policy.name for policy in policies),
                ",".join(one.name for one in snapshot.sandboxes.values() if one.profile == name) or "-",
            )
            for name, policies in found.items()
        ]
        print_table(["PROFILE", "SOURCE", "POLICIES", "SANDBOXES"], rows)
    else:
        say('There are no profiles. A policy file makes one with: applies_to = "profile:NAME"')
