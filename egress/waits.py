"""Holding a connection, a request or an API call in the proxy until it is answered."""

from __future__ import annotations

import asyncio
import select
from collections.abc import Callable, Sequence
from functools import partial

from ..apis.decide import ApiDecision, ApiPolicy, strictest_first
from ..apis.running import RunningCommand
from ..policy.approvals import api_grant, approved
from ..policy.model import APPROVED, Cause, Verdict
from ..store.approvals.queue import Pending
from ..store.approvals.waiting import Waiter, rules_differ
from ..store.log.events import Event
from ..store.snapshot import Snapshot
from . import api_calls
from .attempt import Attempt, Caller, Refused
from .gate import EgressGate

HasLeft = Callable[[], bool]

# Only Linux reports a FIN that lies behind unread bytes.
_HUNG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)


def has_hung_up(writer: asyncio.StreamWriter) -> bool:
    """Whether the client of a stream has closed it, even if some of what it sent is still unread."""
    if writer.is_closing():
        return True
    poll = select.poll()
    poll.register(writer.get_extra_info("socket"), _HUNG_UP)
    return bool(poll.poll(0))


async def wait_for_host(gate: EgressGate, attempt: Attempt, refusal: Refused, has_left: HasLeft) -> None:
    """Return once an attempt that `check_host` refused has passed it. Otherwise raise the refusal."""
    if not gate.may_wait(refusal):
        raise refusal
    waiter = _waiter(gate, attempt.caller, has_left)
    methods, path = attempt.request or ((), "")

    def is_answered(_snapshot: Snapshot) -> bool:
        decision = gate.view(attempt).decide(attempt.target, methods, path)
        return decision.cause is not Cause.NO_RULE or not gate.may_wait(refusal)

    while gate.may_wait(refusal):
        asked = Pending.of(gate.event(attempt, refusal.decision))
        ending = await waiter.wait(asked, is_answered)
        if ending is None or ending.stays_queued:
            break
        if ending.refusal:
            raise Refused(ending.refuse(refusal.decision))
        try:
            gate.refresh()
            return gate.check_host(attempt)
        except Refused as again:
            # Another client may have spent an approval that was for one use.
            refusal = again
    raise refusal


class CallWaits:
    """The waits of one HTTP request, or of one Postgres session, for the answers to its calls.

    What the organisation's endpoint allows is kept here and nowhere else, so any replica of a gateway can ask.
    """

    def __init__(self, gate: EgressGate, senders: api_calls.Senders, has_left: HasLeft) -> None:
        self._gate, self._senders, self._has_left = gate, senders, has_left
        # For a call's text and its rule, who allowed it.
        self._approvers: dict[tuple[str, str], str] = {}

    async def decide(
        self,
        attempt: Attempt,
        decide_with: Callable[[ApiPolicy, Sequence[RunningCommand]], list[ApiDecision]],
        *,
        in_thread: bool = False,
        is_run: bool = True,
    ) -> list[ApiDecision]:
        """As `api_calls.decide`, after any wait. Unless the call `is_run` now, its answers are kept for when it is."""
        gate, waiter = self._gate, None
        while True:
            decided = await api_calls.decide(gate, attempt.caller, decide_with, self._senders, in_thread=in_thread)
            if self._approvers:
                decided = strictest_first(list(map(self._after_answers, decided)))
            if not decided or (first := decided[0]).decision.verdict is not Verdict.ASK:
                break
            waiter = waiter or _waiter(gate, attempt.caller, self._has_left)
            sandbox, server = attempt.caller.sandbox, str(attempt.target)
            asked = Pending.of(Event.of(first.decision, sandbox, "command", first.text, attempt.channel, detail=server))
            ending = await waiter.wait(asked, partial(_is_answered, gate.snapshot, sandbox, first))
            if ending is None or ending.stays_queued:
                break
            if ending.refusal:
                # The request's other questions are not queued, as this refusal settles it.
                decided = [first._replace(decision=ending.refuse(first.decision))]
                break
            if ending.approver:
                self._approvers[first.text, first.decision.rule_id] = ending.approver
            gate.refresh()
        if is_run and self._approvers:
            for one in decided:
                self._approvers.pop((one.text, one.decision.rule_id), None)
        return decided

    def _after_answers(self, one: ApiDecision) -> ApiDecision:
        if one.decision.verdict is Verdict.ASK and (approver := self._approvers.get((one.text, one.decision.rule_id))):
            return one._replace(decision=approved(one.decision)._replace(reason=f"{APPROVED} by {approver}"))
        return one


def _is_answered(before: Snapshot, sandbox: str, asked: ApiDecision, now: Snapshot) -> bool:
    grant = api_grant(now.engine.grants_for(now.subject(sandbox)), asked.decision, asked.text)
    return grant is not None or rules_differ(before, now, sandbox)


def _waiter(gate: EgressGate, caller: Caller, has_left: HasLeft) -> Waiter:
    # The gate's sweep keeps `snapshot` current, so a waiting request costs no look at the policy's files.
    return Waiter(
        lambda: gate.snapshot,
        gate.settings.current().approvals_wait,
        has_left,
        route=gate.route,
        identity=caller.claims.subject if caller.claims else "",
    )
