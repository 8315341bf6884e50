"""`sbx policy confine git` and `sbx policy rm git`."""

from __future__ import annotations

from collections.abc import Sequence

import click

from ...policy.errors import SbxError
from ...policy.git_confinement import parse_branches, parse_repository
from ...policy.model import DEFAULT_SANDBOX, GitRule
from ...store.policies import local_rules
from ...store.policies.edit import new_id
from ...store.snapshot import load_snapshot
from ..docker_flags import global_flags, global_option, refuse_two_scopes
from ..options import example, force_option, sandbox_option
from ..output import confirm, note, say
from .add import scope_text, warn_after_adding


@global_flags
@click.command(epilog=example("sbx policy confine git github.com/acme/app --branch 'agent/*'"))
@click.argument("repository", metavar="HOST/OWNER/REPO")
@click.option("--branch", "branches", multiple=True, metavar="GLOB", help="Only these branches. Repeatable.")
@sandbox_option
@global_option
def git(repository: str, branches: Sequence[str], sandbox: str | None) -> None:
    """Let pushes go only to this repository's branches, and refuse every other write to a repository.

    On GitHub, pull requests, issues and comments in it work too. Give the command again to add a repository. Reading is
    left to the network rules.
    """
    refuse_two_scopes(sandbox)
    patterns = tuple(dict.fromkeys(pattern for text in branches for pattern in parse_branches(text)))
    rule = GitRule(new_id(), parse_repository(repository), patterns or ("*",))
    stored, policy = local_rules.add_git(rule, sandbox)
    outcome = f"Added rule {rule.id} to" if stored is rule else f"Already covered by rule {stored.id} in"
    confined = f"confine git to {rule.repository} ({', '.join(rule.branches)})"
    say(f"{outcome} policy {policy} (scope: {scope_text(sandbox)}): {confined}")
    snapshot = warn_after_adding("confine", sandbox)
    if not patterns:
        note("every branch may be changed, the main one too; name some with --branch")
    applying = snapshot.engine.policies_for(snapshot.subject(sandbox or DEFAULT_SANDBOX))
    if others := [one.name for one in applying if one.git and one.name != policy]:
        note(f"the policy {', '.join(others)} confines git too, and a write must pass each")
    note("all HTTPS of a confined sandbox is decrypted, as any host may take a push")


@global_flags
@click.command("git", epilog=example("sbx policy rm git --resource github.com/acme/app -f"))
@click.argument("named", metavar="[HOST/OWNER/REPO]", required=False)
@click.option("--id", "rule_id", metavar="ID", help="The rule's id, as `sbx policy ls --wide` shows it.")
@click.option("--resource", metavar="REPO", help="The repository, in place of the argument.")
@sandbox_option
@force_option
@global_option
def remove(named: str | None, rule_id: str | None, resource: str | None, sandbox: str | None, force: bool) -> None:
    """Remove an entry of a local git confinement. With its last entry, a policy confines nothing."""
    if not (named or resource or rule_id):
        raise click.UsageError("give a repository or --id")
    refuse_two_scopes(sandbox)
    repository = parse_repository(text) if (text := named or resource) else None

    def selected(rule: GitRule) -> bool:
        return rule_id in (None, rule.id) and repository in (None, rule.repository)

    holders = [policy for policy in load_snapshot().engine.policies if any(map(selected, policy.git))]
    editable = [policy for policy in holders if local_rules.can_remove_from(policy, sandbox, rule_id)]
    wanted = repository or rule_id
    if holders and not editable:
        raise SbxError(f'"{wanted}" is in the {holders[0].source} policy {holders[0].name}, for {holders[0].scope}')
    if not editable:
        raise SbxError(f'no local git rule matches "{wanted}"', "sbx policy ls --wide")
    confirm(f"Remove {wanted}?", force)
    for policy in editable:
        for rule in local_rules.remove_git(policy.file, selected):
            say(f"Rule removed from policy {policy.name}: id={rule.id}")
        if all(map(selected, policy.git)):
            note(f"{policy.name} no longer confines git", "warning")
