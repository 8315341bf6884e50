"""Deciding a command. `decide_command` gives the verdict, for hooks, shims, `safebox`, `sbx` and the Python API alike.

They reach it through `check`, which only answers, or `admit`, which also takes a checkpoint before a discard, spends
an approval and writes the log.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..policy.api_families import families_called_by
from ..policy.errors import SbxError
from ..policy.model import Cause, Decision, Policy, Verdict, error_refusal, failure
from ..policy.text import printable
from . import diagnostics
from .command_policy import CommandPolicy
from .policy_client import open_service
from .protocol import MAX_ANNOUNCED, Announced
from .redact import join, redact, summary
from .rules.discards import Discards
from .rules.judge import Report, Step, judge, refused
from .shell.call import Call
from .shell.values import program_name

Command = str | tuple[str, ...]


def load_policy_file(path: str) -> Policy:
    from ..store.policies.parse import load_policy
    from .rules.examples import check_examples

    policy = load_policy(path)
    check_examples(policy)
    return policy


def check(command: str, *, sandbox: str | None = None, own: Policy | None = None) -> Report:
    """Say what `admit` would decide now. Nothing is run or logged, and no approval is spent."""
    try:
        service = open_service(sandbox)
        report = decide_command(service.policy(), command, own, None)
        if report.decision.verdict is Verdict.ASK:
            report.decision = service.peek_at_approval(report.decision, _logged_text(command, report))
    except Exception as error:
        return refused(_refusal(error))
    return report


def admit(
    command: Command, *, own: Policy | None = None, folder: str | None = None, is_last_act: bool = False
) -> Report:
    """Judge a command that is about to run, save what it discards, spend any approval, and log the outcome."""
    try:
        service, discards = open_service(is_last_act=is_last_act), Discards()
        policy = service.policy()
        report = decide_command(policy, command, own, folder, discards.observe)
        # An agent's own prompt may answer an `ask`, and then the command runs without coming back here.
        if discards.found and report.decision.verdict is not Verdict.DENY:
            from .checkpoints import save_or_ask

            report = save_or_ask(report, discards.found, _logged_text(command, report), folder)
            report.support = "" if report.decision.allowed else policy.support
        step, announced = report.deciding, _announced(command, report)
        shim_command = announced.pop(step).line if step in announced else ""
        noted = "  # ".join(filter(None, (_as_called(step), step.note))) if step.argv else ""
        detail = "" if step.decision.allowed else summary(noted)
        text = _logged_text(command, report)
        report.decision = service.apply_approval_and_log(
            report.decision, text, detail, shim_command, list(announced.values())
        )
    except Exception as error:
        return refused(_refusal(error))
    return report


def decide_command(
    policy: CommandPolicy,
    command: Command,
    own: Policy | None,
    folder: str | None,
    on_call: Callable[[Call], None] = lambda _call: None,
) -> Report:
    """The one function that holds a command to the rules and the packs.

    A policy file of the caller's `own` takes the place of the packs, except under governance, where it only adds.
    """
    if policy.refusal:
        report = refused(policy.refusal)
    elif own is None:
        report = judge(command, policy.policies, folder=folder, on_call=on_call)
        if not report.decision.allowed and not isinstance(command, str):
            from .rules.trusted_callers import exceptions_for_caller

            if exceptions := exceptions_for_caller():
                report = judge(command, [*policy.policies, *exceptions], folder=folder)
    else:
        active = tuple(rule for rule in own.commands if own.is_active(rule.action, policy.governed))
        policies = [*policy.policies, own._replace(commands=active)]
        report = judge(command, policies, packs=policy.governed, folder=folder, on_call=on_call)
    if diagnostics.is_verbose():
        _trace(policy, report)
    report.support = "" if report.decision.allowed else policy.support
    return report


def _trace(policy: CommandPolicy, report: Report) -> None:
    diagnostics.trace(f"policies beside the packs: {', '.join(one.name for one in policy.policies) or 'none'}")
    for step in report.steps:
        decision = step.decision
        diagnostics.trace(f"{decision.verdict} by {decision.rule_id or decision.cause}: {summary(join(step.argv))}")


def _logged_text(command: Command, report: Report) -> str:
    """The command without its secrets. An approval is for this text, so that of an `ask` must tell commands apart."""
    text = command if isinstance(command, str) else join(command)
    return _line_to_approve(text, report.steps) if report.decision.verdict is Verdict.ASK else summary(text)


def _line_to_approve(text: str, steps: Sequence[Step]) -> str:
    if not (target := tuple(fact for step in steps for fact in step.target)):
        return summary(text, exact=True)
    from ..policy.approved_commands import MAX_BESIDE_TARGET, with_target

    is_shown = bool(with_target("", target))
    return (
        with_target(summary(text, exact=True, limit=MAX_BESIDE_TARGET), target)
        if is_shown
        else summary(text, exact=True)
    )


def _announced(command: Command, report: Report) -> dict[Step, Announced]:
    """Shell text comes from a hook or `safebox run`, and a shim may see each of its commands afterwards."""
    verdict = report.decision.verdict
    if verdict is Verdict.DENY or (verdict is Verdict.ASK and not isinstance(command, str)):
        return {}
    steps = [report.deciding, *(report.steps if isinstance(command, str) else ())]
    met_again = [
        step for step in dict.fromkeys(steps) if step.argv and (not step.decision.allowed or _is_excepted_client(step))
    ]
    return {
        step: Announced(_line_to_approve(_as_called(step), [step]), step.decision.rule_id, not step.decision.allowed)
        for step in met_again[:MAX_ANNOUNCED]
    }


def _is_excepted_client(step: Step) -> bool:
    """Whether an allow rule lets an API's client run. The proxy may need to know that the guard has judged it."""
    return step.decision.allowed and bool(step.decision.rule_id and families_called_by(program_name(step.argv[0])))


def _as_called(step: Step) -> str:
    return join((program_name(step.argv[0]), *step.argv[1:]))


def _refusal(error: Exception) -> Decision:
    if isinstance(error, SbxError):
        return error_refusal("policy-error", str(error), error.remedy)
    diagnostics.report_internal_error(error)
    return failure(error)


def headline(decision: Decision) -> str:
    """One line, which for the usual cases is what SafeBox prints."""
    if decision.cause is Cause.NO_RULE:
        line = "ALLOW: No current deny rule matched."
    elif decision.allowed:
        line = f"ALLOW: Allowed by policy rule: {decision.rule_id}"
    elif decision.verdict is Verdict.ASK:
        line = f"ASK: Approval required by policy rule: {decision.rule_id}"
    elif decision.cause is Cause.RULE:
        line = f"BLOCK: Blocked by policy rule: {decision.rule_id}"
    else:
        line = f"BLOCK: Not run ({decision.rule}): {decision.reason}"
    return printable(line)


def explanation(report: Report) -> list[str]:
    """The lines under the headline of a refusal."""
    step, decision = report.deciding, report.decision
    remedy = (
        "have a person answer `sbx policy approval ls`, then run it again"
        if decision.verdict is Verdict.ASK
        else decision.remedy
    )
    fields = {"command": summary(join(step.argv)), "why": redact(step.note), "try": remedy, "support": report.support}
    return [printable(f"  {label}: {text}") for label, text in fields.items() if text and not decision.allowed]
