"""The wire guard: the addon that holds API calls to the command rules."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable

from ..apis.decide import ApiDecision, ApiPolicy
from ..apis.denials import explanation
from ..apis.request import ApiRequest
from ..egress.gate import EgressGate
from ..store.approvals import grants
from ..store.log.events import Event
from .exchange import Exchange, request_hook


class ApiGuardAddon:
    """The addon that carries out `ApiPolicy.decide`: it holds a body if need be, spends approvals, logs and refuses."""

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate

    @request_hook
    def requestheaders(self, exchange: Exchange) -> Awaitable[None] | None:
        policy, request = self._gate.api_policy(exchange.attempt.caller), exchange.api_request()
        return self._begin(exchange, policy, request) if policy.concerns(request) else None

    async def _begin(self, exchange: Exchange, policy: ApiPolicy, request: ApiRequest) -> None:
        for step in policy.slow_steps(request):
            await asyncio.to_thread(step)
        if limit := policy.body_limit(request):
            exchange.api_call_pending = True
            exchange.hold_body(limit)
        else:
            await self._enforce(exchange)

    @request_hook
    def request(self, exchange: Exchange) -> Awaitable[None] | None:
        return self._enforce(exchange) if exchange.api_call_pending else None

    async def _enforce(self, exchange: Exchange) -> None:
        decided = await self._decide(exchange)
        if refusal := _first_refusal(decided):
            governance = exchange.snapshot.engine.governance
            message = explanation(refusal.operation, refusal.target, refusal.decision, governance)
            exchange.refuse(_event(exchange, refusal), refusal.family.denial(exchange.api_request(), message))
            return
        # A call that some rule bears on is logged even if it passes.
        for one in decided:
            self._gate.recorder.record(_event(exchange, one))

    async def _decide(self, exchange: Exchange) -> list[ApiDecision]:
        """Finding the command that made a call takes a while, so it is done only for a call that would be refused."""
        caller, request = exchange.attempt.caller, exchange.api_request()
        decided = self._gate.api_policy(caller).decide(request)
        if not decided or decided[0].decision.allowed or not (exceptions := self._gate.exceptions(caller)).exist():
            return decided
        running = exceptions.commands_of(await exchange.session.senders())
        return self._gate.api_policy(caller).decide(request, running)


def _first_refusal(decided: list[ApiDecision]) -> ApiDecision | None:
    """Approvals are spent only if every operation passes. One that another request spent first counts for nothing."""
    if decided and not decided[0].decision.allowed:
        return decided[0]
    for one in decided:
        if one.grant and one.unapproved and not grants.spend(one.grant):
            return one._replace(decision=one.unapproved)
    return None


def _event(exchange: Exchange, decided: ApiDecision) -> Event:
    attempt, request = exchange.attempt, exchange.flow.request
    about = {"method": request.method, "path": request.path.partition("?")[0], "detail": str(attempt.target)}
    return Event.of(decided.decision, attempt.caller.sandbox, "command", decided.text, attempt.channel, **about)
