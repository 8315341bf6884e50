"""The addon that judges every CONNECT, tunnel and request."""

from __future__ import annotations

import re
from functools import partial

from mitmproxy import http
from mitmproxy.connection import Client
from mitmproxy.proxy import layer, mode_specs

from ..credentials.bindings import identity_of
from ..egress.attempt import Attempt, Caller, Refused, Request
from ..egress.gate import EgressGate
from ..egress.identity import STRANGER, socket_address
from ..egress.refusals import fail
from ..egress.routing import (
    TunnelRoute,
    bad_request,
    choose_route,
    host_of,
    redirected_attempt,
    require_agreement,
    tunnel_attempt,
)
from ..egress.waits import wait_for_host
from ..policy.errors import SbxError
from ..policy.model import built_in_refusal
from ..policy.network.hosts import HOST_ALIAS, Target, split_port
from .exchange import Exchange, request_hook
from .internals import handlers
from .internals.root_layer import RootLayer
from .internals.tunnel_layer import TunnelStart
from .presence import has_left
from .session import Session, session_of

_TOKEN = re.compile(rb"[\w!#$%&'*+.^`|~-]+")
_PATH = re.compile(rb"\*|/[^\x00-\x20\x7f]*")
_LINE_BREAK = re.compile(rb"[\r\n\0]")
_FOR_THE_PROXY = ("proxy-authorization", "proxy-connection")
# A refused tunnel from `sbx run` is opened all the same, so that the client can be told why in an HTTP response.
_ROUTES_TO_REFUSAL: dict[str, TunnelRoute] = {"tls": "decrypt", "http": "http"}


class Enforce:
    """The first addon. It finds out who is asking and for what, and has the `EgressGate` judge that."""

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate

    def client_connected(self, client: Client) -> None:
        """Begin a session for a client of mitmproxy's own listeners. The daemon's come with one."""
        if session_of(client):
            return
        client.error = "sbx supports only the regular and transparent modes"
        redirected = isinstance(client.proxy_mode, mode_specs.TransparentMode)
        if redirected or isinstance(client.proxy_mode, mode_specs.RegularMode):
            handler = handlers.handler_of(client)
            destination = (socket_address(client.sockname[0]), client.sockname[1]) if redirected else None
            slot = self._gate.limiter.enter(client.peername[0], lambda: session.cut())
            session: Session = Session(self._gate, handler, slot, destination=destination)
            client.error = None

    def client_disconnected(self, client: Client) -> None:
        if session := session_of(client):
            session.close()

    def next_layer(self, data: layer.NextLayer) -> None:
        if session := session_of(data.context.client):
            data.layer = RootLayer(data.context, session)

    @request_hook
    async def http_connect(self, exchange: Exchange) -> None:
        session, request = exchange.session, exchange.flow.request
        caller = await session.authenticate(exchange.attempt, request.headers.get("proxy-authorization"))
        attempt = exchange.attempt = tunnel_attempt(self._gate, caller, Target(host_of(request.host), request.port))
        try:
            await self._open_tunnel(session, attempt)
        except Refused as refusal:
            if not caller.trusts_ca:
                raise
            session.tunnel, session.refusal = attempt, fail(self._gate, attempt, refusal)
        else:
            session.begin_tunnel(attempt)

    async def _open_tunnel(self, session: Session, attempt: Attempt) -> None:
        try:
            await session.open_tunnel(attempt)
        except Refused as refusal:
            await wait_for_host(self._gate, attempt, refusal, partial(has_left, session))
            await session.open_tunnel(attempt)

    async def tunnel_start(self, start: TunnelStart) -> None:
        """Choose a route for a tunnel's first bytes. With none chosen, the tunnel is closed."""
        session = start.session
        if session.refusal:
            start.route = _ROUTES_TO_REFUSAL.get(start.sniffed.kind)
        elif session.tunnel:
            try:
                self._gate.refresh()
                self._gate.check_host(session.tunnel)
                start.route = self._route(session.tunnel, start)
            except Exception as error:
                fail(self._gate, session.tunnel, error)
        elif start.sniffed.kind == "http":
            start.route = "http"
        else:
            await self._redirected_start(start)

    async def _redirected_start(self, start: TunnelStart) -> None:
        session, sniffed = start.session, start.sniffed
        assert session.destination
        address, port = session.destination
        attempt = Attempt(STRANGER, Target(str(address), port), "transparent" if sniffed.kind == "tls" else "network")
        try:
            attempt = redirected_attempt(self._gate, session.identify(attempt), address, port, sniffed.server_name)
            if sniffed.kind == "tls":
                attempt.channel = "transparent"
            try:
                self._gate.check_host(attempt)
            except Refused as refusal:
                if start.tentative:
                    raise
                await wait_for_host(self._gate, attempt, refusal, partial(has_left, session))
            route = choose_route(attempt, sniffed, self._gate.inspection(attempt))
            await session.open_tunnel(attempt)
        except Exception as error:
            if start.tentative:
                return
            reply = fail(self._gate, attempt, error)
            if sniffed.kind == "tls" and attempt.caller.trusts_ca:
                session.tunnel, session.refusal, start.route = attempt, reply, "decrypt"
            return
        session.begin_tunnel(attempt)
        start.route = route if start.tentative else self._route(attempt, start)

    def _route(self, attempt: Attempt, start: TunnelStart) -> TunnelRoute:
        route = choose_route(attempt, start.sniffed, self._gate.inspection(attempt))
        if route == "relay":
            self._gate.record(attempt)
        else:
            self._gate.skip_tunnel_log(attempt)
        return route

    @request_hook
    async def requestheaders(self, exchange: Exchange) -> None:
        session, request = exchange.session, exchange.flow.request
        if session.refusal:
            exchange.answer(session.refusal)
            return
        asked = exchange.attempt.request = Request.of(request.method, request.path, exchange.headers())
        if session.tunnel:
            self._gate.refresh()
            attempt = session.tunnel.child(asked)
        else:
            caller = await session.authenticate(exchange.attempt, request.headers.get("proxy-authorization"))
            attempt = self._attempt_outside_tunnel(session, caller, request)
            attempt.request = asked
        exchange.attempt = attempt
        _require_well_formed(request)
        try:
            self._gate.check_host(attempt)
        except Refused as refusal:
            await wait_for_host(self._gate, attempt, refusal, partial(has_left, session))
        for authority in filter(None, (request.authority, *request.headers.get_all("host"))):
            require_agreement(attempt.target, "the Host header", authority)
        if not session.tunnel:
            await self._gate.check_addresses(attempt)
        self._prepare(exchange)
        self._identify(exchange)

    def _identify(self, exchange: Exchange) -> None:
        """Note what the request's placeholders establish, for the wire guard. `Inject` swaps them only after that."""
        attempt = exchange.attempt
        if exchange.decrypted and (bound := self._gate.secrets.bound_to(attempt.caller.sandbox, attempt.target)):
            exchange.identity = identity_of(exchange.api_request(), bound)

    def _attempt_outside_tunnel(self, session: Session, caller: Caller, request: http.Request) -> Attempt:
        """The attempt of a request that is in no tunnel, and so names its own target."""
        if session.destination is None:
            return Attempt(caller, Target(host_of(request.host), request.port), "forward", forwarded=True)
        try:
            name = split_port(authority)[0] if (authority := request.authority or request.host_header) else None
        except SbxError as error:
            raise bad_request(str(error)) from None
        attempt = redirected_attempt(self._gate, caller, *session.destination, name)
        attempt.channel = "transparent"
        return attempt

    def _prepare(self, exchange: Exchange) -> None:
        """Point an allowed request at its target, and take out what was meant for the proxy."""
        session, flow, attempt = exchange.session, exchange.flow, exchange.attempt
        request, headers = flow.request, flow.request.headers
        # Not `request.host`, whose setter would rewrite the Host header.
        request.data.host = attempt.target.host
        session.dials[attempt.target] = attempt
        session.open[flow.id] = attempt
        self._gate.watch(attempt, lambda: session.cut(flow.server_conn if flow.server_conn.connected else None))
        for name, _ in exchange.headers():
            if name in _FOR_THE_PROXY:
                headers.pop(name, None)
        # After an upgrade to cleartext HTTP/2, further requests would pass unjudged.
        if "h2c" in headers.get("upgrade", "").lower():
            for name in ("upgrade", "http2-settings", "connection"):
                headers.pop(name, None)
        if headers.get("host", "").lower().startswith(HOST_ALIAS):
            headers["host"] = str(attempt.target)
        if (
            request.scheme == "http"
            and not session.tunnel
            and (upstream_proxy := self._gate.upstream_proxy_for(attempt.target))
        ):
            request.authority = str(attempt.target).removesuffix(":80")
            if upstream_proxy.authorization:
                headers["Proxy-Authorization"] = upstream_proxy.authorization


def _require_well_formed(request: http.Request) -> None:
    """Refuse what could become two requests on its way to an HTTP/1 origin. Older mitmproxy releases let it through."""
    fields = request.headers.fields
    if not _TOKEN.fullmatch(request.data.method) or not _PATH.fullmatch(request.data.path):
        raise bad_request("the method or the path is not valid")
    if any(not _TOKEN.fullmatch(name) or _LINE_BREAK.search(value) for name, value in fields):
        raise bad_request("a header holds a line break or another forbidden character")
    if len(request.headers.get_all("host")) > 1:
        raise Refused(built_in_refusal("host-mismatch", "the request has more than one Host header"))
