"""Carrying out the decisions on API calls, for HTTP and Postgres alike: finding the sender, approvals and the log."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ..apis.decide import ApiDecision, ApiPolicy
from ..apis.running import RunningCommand
from ..guard.running import Sender, senders_of
from ..store.approvals import grants
from ..store.log.events import Event
from ..system.process_tree import Connection
from .attempt import Attempt, Caller
from .gate import EgressGate

T = TypeVar("T")

# Of one request's calls, such as the refs of a push.
MAX_LOGGED = 50
# A thread of its own, so that a flood of refused calls cannot hold up other work that is done in threads.
_PROCESS_READER = ThreadPoolExecutor(1, "processes")


class Senders:
    """The clients of APIs, such as terraform, that hold one connection. They are looked for once, if at all."""

    def __init__(self, connection: Callable[[], Connection]) -> None:
        self._connection = connection
        self._found: asyncio.Future[list[Sender]] | None = None

    def __call__(self) -> Awaitable[list[Sender]]:
        if self._found is None:
            self._found = asyncio.get_running_loop().run_in_executor(_PROCESS_READER, senders_of, self._connection())
        return asyncio.shield(self._found)


async def worked_out(work: Callable[..., T], *arguments: object, in_thread: bool) -> T:
    return await asyncio.to_thread(work, *arguments) if in_thread else work(*arguments)


async def decide(
    gate: EgressGate,
    caller: Caller,
    decide_with: Callable[[ApiPolicy, Sequence[RunningCommand]], list[ApiDecision]],
    senders: Senders,
    *,
    in_thread: bool = False,
) -> list[ApiDecision]:
    """Finding the command that made a call takes a while, so it is done only for a call that would be refused.

    That includes one that would spend an approval, which may be meant for another program's call.
    """
    decided = await worked_out(decide_with, gate.api_policy(caller), (), in_thread=in_thread)
    if all(one.decision.allowed and not one.grant for one in decided) or not (found := await senders()):
        return decided
    running = gate.exceptions(caller).commands_of(found)
    return await worked_out(decide_with, gate.api_policy(caller), running, in_thread=in_thread)


def settle(
    gate: EgressGate, attempt: Attempt, decided: Sequence[ApiDecision], method: str = "", path: str = ""
) -> list[ApiDecision]:
    """Spend approvals and log. Gives the refusals; with none, the request may leave.

    Approvals are spent only if every call passes. One that another request spent first counts for nothing.
    """
    refused = [one for one in decided if not one.decision.allowed]
    if not refused:
        by_grant = {one.grant: one for one in decided}
        spent_by_another = (one for grant, one in by_grant.items() if grant and not grants.spend(grant))
        refused = [one._replace(decision=one.unapproved) for one in spent_by_another if one.unapproved]
    about = {"method": method, "path": path, "detail": str(attempt.target)}
    # A call that some rule bears on is logged even if it passes.
    for one in (refused or decided)[:MAX_LOGGED]:
        gate.recorder.record(
            Event.of(one.decision, attempt.caller.sandbox, "command", one.text, attempt.channel, **about)
        )
    return refused
