"""The two things that every way in does: check a command, or admit it with a record in the log."""

from __future__ import annotations

from ..policy.errors import SbxError
from ..policy.model import Decision, Policy, Verdict, error_refusal, failure
from ..policy.text import printable
from .policy_client import LocalDesk, SocketDesk, open_desk
from .redact import join, redact, summary
from .rules.judge import Report, Step, judge, refused
from .shell.values import program_name

Command = str | tuple[str, ...]


def load_policy_file(path: str) -> Policy:
    from ..store.policies.parse import load_policy
    from .rules.examples import check_examples

    policy = load_policy(path)
    check_examples(policy)
    return policy


def check(command: str, *, sandbox: str | None = None, own: Policy | None = None) -> Report:
    """Judge a text by the present policy. Nothing is run or logged, and no approval is used."""
    try:
        return _judge(open_desk(sandbox), command, own, None)
    except Exception as error:
        return refused(_refusal(error))


def admit(command: Command, *, own: Policy | None = None, folder: str | None = None) -> Report:
    """Judge a command that is about to run, apply any approval, and log the outcome."""
    try:
        desk = open_desk()
        report = _judge(desk, command, own, folder)
        step, asks = report.deciding, report.decision.verdict is Verdict.ASK
        text = summary(command if isinstance(command, str) else join(command), exact=asks)
        # What a shim will show when this command reaches it.
        again = summary(_as_called(step), exact=True) if asks and isinstance(command, str) else ""
        detail = "" if step.decision.allowed or not step.argv else summary(f"{_as_called(step)}  # {step.note}")
        report.decision = desk.settle(report.decision, text, detail, again)
    except Exception as error:
        return refused(_refusal(error))
    return report


def _as_called(step: Step) -> str:
    return join((program_name(step.argv[0]), *step.argv[1:]))


def _refusal(error: Exception) -> Decision:
    return (
        error_refusal("policy-error", str(error), remedy=error.remedy)
        if isinstance(error, SbxError)
        else failure(error)
    )


def _judge(desk: LocalDesk | SocketDesk, command: Command, own: Policy | None, folder: str | None) -> Report:
    """A policy file of the caller's `own` takes the place of the packs, except under governance, where it only adds."""
    if desk.refusal:
        report = refused(desk.refusal)
    elif own is None:
        report = judge(command, desk.policies, folder=folder)
        if not report.decision.allowed and not isinstance(command, str):
            from .rules.trusted_callers import exceptions_for_caller

            if exceptions := exceptions_for_caller():
                report = judge(command, [*desk.policies, *exceptions], folder=folder)
    else:
        own = own._replace(commands=tuple(rule for rule in own.commands if own.is_active(rule.action, desk.governed)))
        report = judge(command, [*desk.policies, own], packs=desk.governed, folder=folder)
    report.support = "" if report.decision.allowed else desk.support
    return report


def headline(decision: Decision) -> str:
    """One line, which for the usual cases is what SafeBox prints."""
    if decision.allowed:
        line = (
            f"ALLOW: Allowed by policy rule: {decision.rule_id}"
            if decision.rule_id
            else "ALLOW: No current deny rule matched."
        )
    elif decision.verdict is Verdict.ASK:
        line = f"ASK: Approval required by policy rule: {decision.rule_id}"
    else:
        line = (
            f"BLOCK: Blocked by policy rule: {decision.rule_id}"
            if decision.rule_id
            else f"BLOCK: Not run ({decision.rule}): {decision.reason}"
        )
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
