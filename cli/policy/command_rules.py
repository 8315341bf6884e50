"""`sbx policy allow`, `deny`, `ask`, `rm` and `check`, for commands and for read-only rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import click

from ...authoring import typed_lists, wire_reach
from ...guard import admission
from ...guard.command_policy import command_policy
from ...guard.redact import redact, summary
from ...guard.rules.judge import judge
from ...policy.api_families import entry_of, read_only_families
from ...policy.errors import SbxError
from ...policy.model import DEFAULT_SANDBOX, CommandRule, Verdict
from ...store.policies import local_rules
from ...store.policies.command_rules import read_only_rule
from ...store.policies.edit import new_id
from ...store.policies.packs import all_packs
from ...store.snapshot import PolicySource, Snapshot, load_snapshot
from ..docker_flags import global_flags, global_option, refuse_two_scopes
from ..options import example, force_option, json_option, sandbox_option
from ..output import confirm, note, say
from .add import command_so_far, scope_text, warn_after_adding
from .check import conclude
from .conditions import condition_options, conditions_from, option_name
from .rule_rows import rule_text
from .trial_options import Trial, trial_options


def _adding(verb: str, action: Literal["allow", "block", "ask"], purpose: str, sample: str) -> click.Command:
    @global_flags
    @click.command(
        "command",
        help=f"""{purpose}

        The rule covers the commands that start with WORDS, with options in any order. In a word, * stands for any
        text and | separates choices. With conditions, it holds only for targets that meet all of them.""",
        epilog=example(f'sbx policy {verb} command "{sample}"'),
    )
    @click.argument("words")
    @condition_options
    @sandbox_option
    @global_option
    def command(words: str, sandbox: str | None, **conditions: Sequence[str]) -> None:
        refuse_two_scopes(sandbox)
        typed_lists.refuse_command_list(words, command_so_far(sandbox))
        rule = CommandRule(new_id(), action, typed_lists.command_words(words), when=conditions_from(conditions))
        snapshot = _add(rule, verb, sandbox)
        policies = snapshot.engine.command_policies(snapshot.subject(sandbox or DEFAULT_SANDBOX))
        decision = judge(rule.command, policies).decision
        # The bare words have no target, so they say nothing of an exception that has conditions.
        is_overruled = decision.verdict not in (Verdict.ALLOW, rule.verdict) and not (rule.when and action == "allow")
        if action != "block" and is_overruled and decision.rule_id:
            shipped = any(pack.name == decision.policy for pack in all_packs())
            mend = "; allow the same words as well, and the ask takes its place" if shipped and action == "ask" else ""
            note(f"the rule {decision.rule_id} in {decision.policy} is stricter and still wins{mend}", "warning")

    return command


allow = _adding("allow", "allow", "Make an exception to the shipped command packs.", "kubectl delete pod")
deny = _adding("deny", "block", "Block a command.", "npm publish")
ask = _adding("ask", "ask", "Have a person approve a command.", "terraform apply")

_family_argument = click.argument("family", type=click.Choice(read_only_families(), case_sensitive=False))


def _adding_read_only(verb: str, action: Literal["block", "ask"], purpose: str) -> click.Command:
    @global_flags
    @click.command(
        "writes",
        help=f"""{purpose}

        The rule holds in a shell and on the wire. What is not known to be a read is a write, and so is a read that
        hands out credentials or a shell.""",
        epilog=example(
            f"sbx policy {verb} writes aws --aws-account 111122223333",
            f"sbx policy {verb} writes kubernetes --kube-context prod",
        ),
    )
    @_family_argument
    @condition_options
    @sandbox_option
    @global_option
    def writes(family: str, sandbox: str | None, **conditions: Sequence[str]) -> None:
        refuse_two_scopes(sandbox)
        rule = read_only_rule(new_id(), action, family)._replace(when=conditions_from(conditions))
        if foreign := [name for name, _ in rule.when if name not in entry_of(family).conditions]:
            raise click.UsageError(f"{option_name(foreign[0])} cannot narrow a rule on the writes of {family}")
        _add(rule, verb, sandbox)

    return writes


deny_writes = _adding_read_only("deny", "block", "Make an API read-only.")
ask_writes = _adding_read_only("ask", "ask", "Have a person approve each write to an API.")


def _add(rule: CommandRule, verb: str, sandbox: str | None) -> Snapshot:
    stored, policy = local_rules.add_command(rule, sandbox)
    outcome = f"Added rule {rule.id} to" if stored is rule else f"Already covered by rule {stored.id} in"
    say(f"{outcome} policy {policy} (scope: {scope_text(sandbox)}): {verb} {summary(rule_text(rule))}")
    snapshot = warn_after_adding(rule.action, sandbox)
    for gap in wire_reach.gaps(rule, snapshot, sandbox or DEFAULT_SANDBOX):
        note(gap)
    return snapshot


@global_flags
@click.command("writes", epilog=example("sbx policy rm writes kubernetes --kube-context prod -f"))
@_family_argument
@condition_options
@sandbox_option
@force_option
@global_option
def remove_writes(family: str, sandbox: str | None, force: bool, **conditions: Sequence[str]) -> None:
    """Remove the local read-only rule that has just these conditions."""
    refuse_two_scopes(sandbox)
    wanted = read_only_rule("", "block", family)._replace(when=conditions_from(conditions))
    _remove(lambda rule: (rule.writes, rule.when) == (family, wanted.when), rule_text(wanted), None, sandbox, force)


@global_flags
@click.command("command", epilog=example('sbx policy rm command --resource "terraform apply" -f'))
@click.option("--id", "rule_id", metavar="ID", help="The rule's id, as `sbx policy ls --wide` shows it.")
@click.option("--resource", metavar="WORDS", help="The rule's words.")
@condition_options
@sandbox_option
@force_option
@global_option
def remove(
    rule_id: str | None, resource: str | None, sandbox: str | None, force: bool, **conditions: Sequence[str]
) -> None:
    """Remove a local command rule. With conditions, only the one that has just those."""
    if not rule_id and not resource:
        raise click.UsageError("give --id or --resource")
    refuse_two_scopes(sandbox)
    words = typed_lists.command_words(resource) if resource else None
    when = conditions_from(conditions)

    def selected(rule: CommandRule) -> bool:
        return rule_id in (None, rule.id) and words in (None, rule.command) and when in ((), rule.when)

    _remove(selected, rule_id or summary(resource or ""), rule_id, sandbox, force)


def _remove(
    selected: Callable[[CommandRule], bool], wanted: str, rule_id: str | None, sandbox: str | None, force: bool
) -> None:
    holders = [policy for policy in load_snapshot().engine.policies if any(map(selected, policy.commands))]
    editable = [policy for policy in holders if local_rules.can_remove_from(policy, sandbox, rule_id)]
    if not editable:
        if holders:
            raise SbxError(f'"{wanted}" is in the {holders[0].source} policy {holders[0].name}, for {holders[0].scope}')
        if any(selected(rule) for pack in all_packs() for rule in pack.commands):
            raise SbxError(f'"{wanted}" is a shipped rule', 'make an exception with sbx policy allow command "WORDS"')
        raise SbxError(f'no local command rule matches "{wanted}"', "sbx policy ls --wide")
    confirm(f"Remove {wanted}?", force)
    for policy in editable:
        for rule in local_rules.remove_commands(policy.file, selected):
            say(f"Rule removed from policy {policy.name}: id={rule.id}")


@global_flags
@click.command("command", epilog=example('sbx policy check command "terraform destroy"'))
@click.argument("text", metavar="CMD")
@sandbox_option
@trial_options
@json_option
def check(text: str, sandbox: str | None, trial: Trial, as_json: bool) -> None:
    """Judge shell text as the guard would. Nothing is run or logged."""
    if trial:
        snapshot = trial.snapshot(sandbox)
        policy = command_policy(snapshot, snapshot.subject(sandbox or DEFAULT_SANDBOX))
        report = admission.decide_command(policy, text, None, None)
    else:
        snapshot, report = PolicySource().current(), admission.check(text, sandbox=sandbox)
    for problem in snapshot.problems:
        note(str(problem), "warning")
    reason = ": ".join(filter(None, (report.decision.reason, redact(report.deciding.note))))
    target = summary(text)
    about = {"type": "command", "target": target, "action": "command:run", "resource_type": "command"}
    decision = report.decision if as_json else report.decision._replace(reason=reason)
    conclude(decision, snapshot, sandbox, as_json, {**about, "resource_value": target})
