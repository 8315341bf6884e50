"""The wire guard: the addon that holds API calls to the command rules."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Sequence
from functools import partial

from ..apis.decide import ApiDecision, ApiPolicy
from ..apis.denials import explanation
from ..apis.request import ApiRequest
from ..egress import api_calls
from ..egress.gate import EgressGate
from ..egress.questions import Questioner
from ..egress.waits import CallWaits
from .exchange import Exchange, request_hook
from .presence import has_left

# Reading a longer body would hold up other connections, so it is done in a thread.
_LARGE_BODY_BYTES = 64 << 10


class ApiGuardAddon:
    """The addon that carries out `ApiPolicy.decide`: it holds a body if need be, spends approvals, logs and refuses."""

    def __init__(self, gate: EgressGate, upstream_cas: Sequence[str] = ()) -> None:
        self._gate = gate
        self._questioner = Questioner(gate, upstream_cas)

    @request_hook
    def requestheaders(self, exchange: Exchange) -> Awaitable[None] | None:
        policy, request = self._gate.api_policy(exchange.attempt.caller), exchange.api_request()
        return self._begin(exchange, policy, request) if policy.concerns(request) else None

    async def _begin(self, exchange: Exchange, policy: ApiPolicy, request: ApiRequest) -> None:
        for step in policy.slow_steps(request):
            await asyncio.to_thread(step)
        if limit := policy.body_limit(request):
            exchange.api_call_pending = True
            exchange.prefix_reader = policy.prefix_reader(request)
            exchange.hold_body(limit)
        else:
            await self._enforce(exchange)

    @request_hook
    def request(self, exchange: Exchange) -> Awaitable[None] | None:
        return self._enforce(exchange) if exchange.api_call_pending else None

    async def _enforce(self, exchange: Exchange) -> None:
        attempt, request = exchange.attempt, exchange.api_request()
        is_large = len(request.body) > _LARGE_BODY_BYTES
        policy = self._gate.api_policy(attempt.caller)
        if questions := await api_calls.worked_out(policy.questions, request, in_thread=is_large):
            answers = await self._questioner.ask(attempt, request, questions, encrypted=exchange.decrypted)
            request = request._replace(answers=answers)
        waits = CallWaits(self._gate, exchange.session.senders, partial(has_left, exchange.session))
        decided = await waits.decide(
            attempt, lambda policy, running: policy.decide(request, running), in_thread=is_large
        )
        if refused := api_calls.settle(self._gate, attempt, decided, request.method, request.bare_path):
            family = refused[0].family
            messages = [(one.target, self._explain(one)) for one in refused if one.family is family]
            exchange.deny(family.denial_of_parts(request, messages))

    def _explain(self, refused: ApiDecision) -> str:
        return explanation(refused.operation, refused.target, refused.decision, self._gate.snapshot.engine.governance)
