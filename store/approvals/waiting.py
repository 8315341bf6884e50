"""Holding a request until it is answered, by a person on this machine or by an organisation's endpoint.

The proxy and the guard share this. A wait allows nothing by itself: afterwards the caller judges the request again.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ...policy.approvals import endpoint_for
from ...policy.errors import SbxError
from ...policy.model import ApprovalEndpoint, Decision, built_in_refusal
from ...system.threads import call_in_thread
from ..daemon.outbound import USUAL_ROUTE, OutboundRoute
from ..log.changes import record_answer
from ..snapshot import Snapshot
from . import endpoint as org_endpoint
from . import queue, seats
from .queue import Pending

_POLL_SECONDS = 0.1
_ENDPOINT_POLL_SECONDS = 1.0


class Ending(NamedTuple):
    """How a wait ended. Without a `refusal` the request is judged again, and `approver` is who the endpoint named.

    A request that `stays_queued` was not answered, and a person can still answer it for the next attempt.
    """

    refusal: str = ""
    stays_queued: bool = False
    approver: str = ""

    def refuse(self, asked: Decision) -> Decision:
        """The refusal, under the name of the rule that asked."""
        remedy = "have a person answer `sbx policy approval ls`, then try again" if self.stays_queued else ""
        refusal = built_in_refusal(asked.rule, self.refusal, remedy)
        return refusal._replace(rule_id=asked.rule_id, policy=asked.policy, source=asked.source)


_LEFT = Ending("the client left before an answer came", stays_queued=True)


class Waiter:
    """One client's wait, which may be for several answers in turn. They share its time.

    `current` gives the policy, and `setting` is `approvals.wait`. `patience` is the most that the client can bear.
    """

    def __init__(
        self,
        current: Callable[[], Snapshot],
        setting: float,
        has_left: Callable[[], bool],
        *,
        patience: float = float("inf"),
        waited: float = 0.0,
        route: OutboundRoute = USUAL_ROUTE,
        identity: str = "",
    ) -> None:
        self._current, self._setting, self._has_left = current, setting, has_left
        self._patience, self._route, self._identity = patience, route, identity
        self._began = time.monotonic() - waited

    async def wait(
        self, asked: Pending, is_answered: Callable[[Snapshot], bool], on_seated: Callable[[], object] = lambda: None
    ) -> Ending | None:
        """None at once for a request that is not to wait."""
        snapshot = self._current()
        endpoint = endpoint_for(snapshot.engine.policies_for(snapshot.subject(asked.sandbox)), asked.rule_id)
        if not endpoint and not (self._setting and queue.can_be_approved(snapshot, asked)):
            return None
        limit = min(endpoint.wait if endpoint else self._setting, self._patience)
        until = self._began + limit
        unanswered = Ending(f"nobody answered within {limit:g}s", stays_queued=not endpoint)
        if time.monotonic() >= until:
            return unanswered
        with seats.taken(asked.sandbox, asked, until - time.monotonic()) as seat:
            if seat is None:
                return Ending("too many requests are waiting for approval", stays_queued=not endpoint)
            on_seated()
            judged: Snapshot | None = None
            asking = asyncio.create_task(self._ask_endpoint(endpoint, asked, until)) if endpoint else None
            try:
                while time.monotonic() < until:
                    await asyncio.sleep(_POLL_SECONDS)
                    if self._has_left():
                        return _LEFT._replace(stays_queued=not endpoint)
                    if not os.path.exists(seat):
                        return Ending("the request was dismissed")
                    if asking and asking.done():
                        return asking.result()
                    if (now := self._current()) is not judged and is_answered(judged := now):
                        return Ending()
            finally:
                if asking:
                    asking.cancel()
        return unanswered

    async def _ask_endpoint(self, endpoint: ApprovalEndpoint, asked: Pending, until: float) -> Ending:
        body = org_endpoint.question(asked, os.urandom(12).hex(), until - time.monotonic(), self._identity)
        ask = partial(org_endpoint.ask, endpoint.url, body, self._route)
        try:
            while (reply := await asyncio.wrap_future(call_in_thread(ask, "approval"))).decision == "pending":
                await asyncio.sleep(_ENDPOINT_POLL_SECONDS)
        except SbxError as error:
            return Ending(f"the organisation's approval endpoint failed: {error}")
        allowed, approver = reply.decision == "allow", reply.approver or "the organisation's endpoint"
        await asyncio.to_thread(
            record_answer,
            asked.sandbox,
            asked.resource,
            "allowed once" if allowed else "nothing was allowed",
            allowed=allowed,
            approver=approver,
            rule_id=asked.rule_id,
            how="the organisation's endpoint",
        )
        if allowed:
            return Ending(approver=approver)
        return Ending(f"refused by {approver}{': ' if reply.reason else ''}{reply.reason}")


def rules_differ(before: Snapshot, now: Snapshot, sandbox: str) -> bool:
    """Whether a command or an API call that had to ask may now be judged otherwise."""
    rules = [(one.engine.refusal, one.engine.command_policies(one.subject(sandbox))) for one in (before, now)]
    return rules[0] != rules[1]
