"""The wire guard: the addon that holds calls to AWS and Kubernetes to the command rules."""

from __future__ import annotations

import asyncio

from ..apis import kubernetes
from ..apis.aws import hosts as aws_hosts
from ..apis.aws import load_catalog
from ..apis.aws import recognise as aws_calls
from ..apis.aws.catalog import AwsService, Route, Routes
from ..apis.denials import aws_denial, explanation, kubernetes_denial
from ..apis.request import ApiCall, ApiRequest
from ..apis.rules import ApiGuard, unreadable
from ..egress.gate import EgressGate
from ..policy.model import Decision, Subject, Verdict
from ..policy.network.host_set import is_listed
from ..store.approvals import grants as approvals
from ..store.log.events import Event
from ..store.policies.packs import all_packs
from ..store.snapshot import Snapshot
from .exchange import Exchange, request_hook

KUBERNETES = "kubernetes"


class ApiGuardAddon:
    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate
        self._settings = gate.settings
        self._routes: dict[str, tuple[Route, ...] | None] = {}
        self._snapshot: Snapshot | None = None
        self._guards: dict[Subject, ApiGuard] = {}

    @request_hook
    async def requestheaders(self, exchange: Exchange) -> None:
        await self._check(exchange, body_is_in=False)

    @request_hook
    async def request(self, exchange: Exchange) -> None:
        if exchange.api_call_pending:
            await self._check(exchange, body_is_in=True)

    async def _check(self, exchange: Exchange, *, body_is_in: bool) -> None:
        request, current = exchange.api_request(), self._settings.current()
        if is_listed(current.wire_kubernetes_servers, request.target):
            self._check_kubernetes(exchange, request, body_is_in)
            return
        is_endpoint = is_listed(current.wire_aws_endpoints, request.target)
        if is_endpoint or aws_hosts.classify(request.target) or aws_calls.signing_names(request):
            await self._check_aws(exchange, request, body_is_in, is_endpoint)

    def _check_kubernetes(self, exchange: Exchange, request: ApiRequest, body_is_in: bool) -> None:
        if not self._guard(exchange).guards(KUBERNETES):
            return
        if kubernetes.needs_body(request) and not body_is_in:
            _hold(exchange, kubernetes.MAX_OPTIONS_BYTES)
        elif refusal := self._judge(exchange, kubernetes.recognise(request), KUBERNETES):
            exchange.refuse(refusal[0], kubernetes_denial(refusal[1]))

    async def _check_aws(self, exchange: Exchange, request: ApiRequest, body_is_in: bool, is_endpoint: bool) -> None:
        catalog, guard = load_catalog.catalog(), self._guard(exchange)
        services = aws_calls.services_of(request, catalog)
        if guarded := [service.name for service in services if guard.guards(f"aws:{service.name}")]:
            if aws_calls.needs_body(request, services) and not body_is_in:
                _hold(exchange, aws_calls.MAX_FORM_BYTES)
                return
            call = aws_calls.recognise(request, services, catalog, await self._routes_of(services))
        elif is_endpoint and not services and not aws_calls.is_plain_fetch(request):
            # One host stands for every service here, so only a signature says which is meant.
            call = ApiCall(doubt="no signature says which service it is for")
        elif aws_calls.has_small_form(request, services) and not body_is_in:
            _hold(exchange, aws_calls.MAX_FORM_BYTES)
            return
        else:
            # Only a catch-all applies. It stops what is recognised, and lets the rest go.
            services = services or aws_calls.unlisted_services(request)
            call = aws_calls.recognise(request, services, catalog, load_catalog.catch_all_routes(services))
            call = call if exchange.oversized else call._replace(doubt="")
        family = ":".join(["aws", *(guarded or [service.name for service in services])[:1]])
        if refusal := self._judge(exchange, call, family):
            exchange.refuse(refusal[0], aws_denial(request, services, refusal[1]))

    def _judge(self, exchange: Exchange, call: ApiCall, family: str) -> tuple[Event, str] | None:
        """The log row and the message of a refusal. A call that some rule bears on is logged even if it passes."""
        judged = self._guard(exchange).judge(call)
        if call.doubt and not (judged and judged[0][1].verdict is Verdict.DENY):
            judged = [(f"{family}:?", unreadable(call.doubt))]
        subject, engine = exchange.snapshot.subject(exchange.attempt.caller.sandbox), exchange.snapshot.engine
        passed = []
        for operation, found in judged:
            decision = approvals.redeem_command(engine.grants_for(subject), found, approvals.API_PREFIX + operation)
            if not decision.allowed:
                return _event(exchange, operation, decision), explanation(operation, decision, engine.governance)
            passed.append(_event(exchange, operation, decision))
        for event in passed:
            self._gate.recorder.record(event)
        return None

    def _guard(self, exchange: Exchange) -> ApiGuard:
        if (snapshot := exchange.snapshot) is not self._snapshot:
            self._snapshot, self._guards = snapshot, {}
        subject = snapshot.subject(exchange.attempt.caller.sandbox)
        if subject not in self._guards:
            self._guards[subject] = ApiGuard([*all_packs(), *snapshot.engine.command_policies(subject)])
        return self._guards[subject]

    async def _routes_of(self, services: list[AwsService]) -> Routes:
        names = [service.name for service in services if service.is_rest]
        for name in names:
            if name not in self._routes:
                # This may read one of botocore's models, which are large.
                self._routes[name] = await asyncio.to_thread(load_catalog.routes, name)
        return {name: routes for name in names if (routes := self._routes[name])}


def _hold(exchange: Exchange, limit: int) -> None:
    exchange.api_call_pending = True
    exchange.hold_body(limit)


def _event(exchange: Exchange, operation: str, decision: Decision) -> Event:
    attempt, request = exchange.attempt, exchange.flow.request
    about = {"method": request.method, "path": request.path.partition("?")[0], "detail": str(attempt.target)}
    return Event.of(
        decision, attempt.caller.sandbox, "command", approvals.API_PREFIX + operation, attempt.channel, **about
    )
