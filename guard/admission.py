"""Deciding a command. `decide_command` gives the verdict, for hooks, shims, `safebox`, `sbx` and the Python API alike.

They reach it through `check`, which only answers, or `admit`, which also takes a checkpoint before a discard, spends
an approval and writes the log.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from ..policy.api_families import families_called_by
from ..policy.approvals import endpoint_for
from ..policy.errors import SbxError
from ..policy.model import Cause, Decision, Policy, Verdict, built_in_refusal, error_refusal, failure
from ..policy.text import printable
from . import diagnostics
from .command_policy import CommandPolicy
from .policy_client import open_service
from .protocol import MAX_ANNOUNCED, Announced, Waited, WaitRequest
from .redact import join, redact, summary
from .rules.discards import Discards
from .rules.judge import Report, Step, judge, refused
from .shell.call import Call
from .shell.values import program_name

Command = str | tuple[str, ...]

# No wait is longer.
_PATIENCE_SECONDS = 600
_HAVE_IT_ANSWERED = "have a person answer `sbx policy approval ls`, then run it again"
_NOT_APPROVED = Waited("the approval was used by another command, or did not come", stays_queued=False)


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
    command: Command,
    *,
    own: Policy | None = None,
    folder: str | None = None,
    is_last_act: bool = False,
    patience: float = _PATIENCE_SECONDS,
    on_wait: Callable[[], object] = lambda: None,
) -> Report:
    """Judge a command that is about to run, save what it discards, spend any approval, and log the outcome.

    If an `ask` is to wait for its answer, `on_wait` is called, and the wait ends `patience` seconds after this call at
    the latest. An `ask` that has waited comes back allowed or denied, so that no agent's own prompt can answer it.
    """
    began, has_waited = time.monotonic(), False
    try:
        while True:
            service = open_service(is_last_act=is_last_act)
            policy = service.policy()
            report = _judge_and_save(policy, command, own, folder)
            step, announced = report.deciding, _announced(command, report)
            shim_command = announced.pop(step).line if step in announced else ""
            detail = _detail(report)
            text, decision, waited = _logged_text(command, report), report.decision, None
            if decision.verdict is Verdict.ASK:
                request = WaitRequest(decision, text, detail, not shim_command, patience, time.monotonic() - began)
                waited = service.wait_for_answer(request, on_wait)
            if waited and not waited.refusal:
                # The rules and the files may have changed meanwhile.
                has_waited = True
                continue
            if waited and not waited.stays_queued:
                decision = _after_wait(decision, waited)
            decision = service.apply_approval_and_log(decision, text, detail, shim_command, list(announced.values()))
            if decision.verdict is Verdict.ASK:
                service.notify()
                if waited or has_waited or endpoint_for(policy.policies, decision.rule_id):
                    decision = _after_wait(decision, waited or _NOT_APPROVED)
            report.decision = decision
            return report
    except Exception as error:
        return refused(_refusal(error))


def _judge_and_save(policy: CommandPolicy, command: Command, own: Policy | None, folder: str | None) -> Report:
    discards = Discards()
    report = decide_command(policy, command, own, folder, discards.observe)
    # An agent's own prompt may answer an `ask`, and then the command runs without coming back here.
    if discards.found and report.decision.verdict is not Verdict.DENY:
        from .checkpoints import save_or_ask

        report = _for_endpoint_first(policy, save_or_ask(report, discards.found, _logged_text(command, report), folder))
        report.support = "" if report.decision.allowed else policy.support
    return report


def _asking_steps(report: Report) -> list[Step]:
    """The steps that an approval of the text would cover. There are none if another step is blocked."""
    if report.decision.verdict is not Verdict.ASK:
        return []
    return [step for step in report.steps if step.decision.verdict is Verdict.ASK]


def _detail(report: Report) -> str:
    """The command that was refused, with the reason. An approval covers each that asks, so all of those are named."""
    asking = _asking_steps(report)
    steps = [step for step in dict.fromkeys((report.deciding, *asking)) if step.argv and not step.decision.allowed]
    lines = (summary("  # ".join(filter(None, (_as_called(step), step.note)))) for step in steps[:MAX_ANNOUNCED])
    return printable(" ;; ".join(dict.fromkeys(lines)))


def _after_wait(asked: Decision, waited: Waited) -> Decision:
    remedy = _HAVE_IT_ANSWERED if waited.stays_queued else ""
    return asked._replace(verdict=Verdict.DENY, reason=waited.refusal, remedy=remedy, cause=Cause.BUILT_IN)


def _for_endpoint_first(policy: CommandPolicy, report: Report) -> Report:
    """An approval is for the whole text, so neither the organisation's answer nor the user's may serve for both."""
    asking = _asking_steps(report)
    for_endpoint = [step for step in asking if endpoint_for(policy.policies, step.decision.rule_id)]
    if for_endpoint:
        report.deciding, report.decision = for_endpoint[0], for_endpoint[0].decision
        if len(for_endpoint) < len(asking):
            reason = "some of its commands are for the organisation to approve, and others for the user"
            report.decision = built_in_refusal("mixed-approvals", reason, remedy="run them one at a time")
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
    report = _for_endpoint_first(policy, report)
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
    """The text as a person is asked about it, with its target after it if any of that can be shown."""
    if target := tuple(fact for step in steps for fact in step.target):
        from ..policy.approved_commands import MAX_BESIDE_TARGET, with_target

        if ending := with_target("", target):
            return summary(text, exact=True, limit=MAX_BESIDE_TARGET) + ending
    return summary(text, exact=True)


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
    remedy = _HAVE_IT_ANSWERED if decision.verdict is Verdict.ASK else decision.remedy
    fields = {"command": summary(join(step.argv)), "why": redact(step.note), "try": remedy, "support": report.support}
    return [printable(f"  {label}: {text}") for label, text in fields.items() if text and not decision.allowed]
