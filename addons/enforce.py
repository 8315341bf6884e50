"""The addon that judges every CONNECT, tunnel and request."""

from __future__ import annotations

import re

from mitmproxy import ctx, http
from mitmproxy.connection import Client
from mitmproxy.proxy import layer, mode_specs

from ..egress.attempt import Caller, Refused, Request, Visit
from ..egress.gate import Gate
from ..egress.identity import STRANGER, socket_address
from ..egress.refusals import fail
from ..egress.routing import (
    Route,
    bad_request,
    choose_route,
    host_of,
    redirected_visit,
    require_agreement,
    tunnel_visit,
)
from ..policy.errors import SbxError
from ..policy.model import Decision
from ..policy.network.hosts import HOST_ALIAS, Target, split_port
from ..policy.network.http_rules import METHOD_OVERRIDES
from .exchange import Exchange, request_hook
from .internals.root_layer import RootLayer
from .internals.tunnel_layer import Arrival
from .session import Session, session_of

_TOKEN = re.compile(rb"[\w!#$%&'*+.^`|~-]+")
_PATH = re.compile(rb"\*|/[^\x00-\x20\x7f]*")
_LINE_BREAK = re.compile(rb"[\r\n\0]")
_ROUTES_TO_REFUSAL: dict[str, Route] = {"tls": "decrypt", "http": "http"}


class Enforce:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def client_connected(self, client: Client) -> None:
        """Begin a session for a client of mitmproxy's own listeners. The daemon's come with one."""
        if session_of(client):
            return
        client.error = "sbx supports only the regular and transparent modes"
        redirected = isinstance(client.proxy_mode, mode_specs.TransparentMode)
        if redirected or isinstance(client.proxy_mode, mode_specs.RegularMode):
            handler = ctx.master.addons.get("proxyserver").connections[client.id]
            destination = (socket_address(client.sockname[0]), client.sockname[1]) if redirected else None
            seat = self._gate.crowd.enter(client.peername[0], lambda: session.cut())
            session: Session = Session(self._gate, handler, seat, destination=destination)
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
        caller = session.identify(exchange.visit, request.headers.get("proxy-authorization"))
        visit = exchange.visit = tunnel_visit(self._gate, caller, Target(host_of(request.host), request.port))
        try:
            await self._gate.open(visit)
        except Refused as refusal:
            if not caller.trusts_ca:
                raise
            session.tunnel, session.refusal = visit, fail(self._gate, visit, refusal)
        else:
            session.begin_tunnel(visit)

    async def tunnel_arrival(self, arrival: Arrival) -> None:
        """Choose a route for a tunnel's first bytes. With none chosen, the tunnel is closed."""
        session = arrival.session
        if session.refusal:
            arrival.route = _ROUTES_TO_REFUSAL.get(arrival.opening.kind)
        elif session.tunnel:
            try:
                self._gate.refresh()
                self._gate.admit(session.tunnel)
                arrival.route = self._route(session.tunnel, arrival)
            except Exception as error:
                fail(self._gate, session.tunnel, error)
        elif arrival.opening.kind == "http":
            arrival.route = "http"
        else:
            await self._redirected_arrival(arrival)

    async def _redirected_arrival(self, arrival: Arrival) -> None:
        session, opening = arrival.session, arrival.opening
        assert session.destination
        address, port = session.destination
        visit = Visit(STRANGER, Target(str(address), port), "transparent" if opening.kind == "tls" else "network")
        try:
            visit = redirected_visit(self._gate, session.identify(visit), address, port, opening.server_name)
            if opening.kind == "tls":
                visit.proxy = "transparent"
            self._gate.admit(visit)
            route = choose_route(visit, opening, self._gate.reading(visit))
            await self._gate.open(visit)
        except Exception as error:
            if arrival.tentative:
                return
            reply = fail(self._gate, visit, error)
            if opening.kind == "tls" and visit.caller.trusts_ca:
                session.tunnel, session.refusal, arrival.route = visit, reply, "decrypt"
            return
        session.begin_tunnel(visit)
        arrival.route = route if arrival.tentative else self._route(visit, arrival)

    def _route(self, visit: Visit, arrival: Arrival) -> Route:
        route = choose_route(visit, arrival.opening, self._gate.reading(visit))
        if route == "relay":
            self._gate.record(visit)
        else:
            self._gate.leave_to_requests(visit)
        return route

    @request_hook
    async def requestheaders(self, exchange: Exchange) -> None:
        session, request = exchange.session, exchange.flow.request
        if session.refusal:
            exchange.answer(session.refusal)
            return
        overrides = (value.strip().upper() for name in METHOD_OVERRIDES for value in request.headers.get_all(name))
        asked = exchange.visit.request = Request((request.method, *overrides), request.path)
        if session.tunnel:
            self._gate.refresh()
            visit = session.tunnel.within(asked)
        else:
            caller = session.identify(exchange.visit, request.headers.get("proxy-authorization"))
            visit = self._lone_visit(session, caller, request)
            visit.request = asked
        exchange.visit = visit
        _require_well_formed(request)
        self._gate.admit(visit)
        for authority in filter(None, (request.authority, *request.headers.get_all("host"))):
            require_agreement(visit.target, "the Host header", authority)
        if not session.tunnel:
            await self._gate.vet(visit)
        self._prepare(exchange)

    def _lone_visit(self, session: Session, caller: Caller, request: http.Request) -> Visit:
        """The visit of a request that is in no tunnel, and so names its own target."""
        if session.destination is None:
            return Visit(caller, Target(host_of(request.host), request.port), "forward")
        try:
            name = split_port(authority)[0] if (authority := request.authority or request.host_header) else None
        except SbxError as error:
            raise bad_request(str(error)) from None
        visit = redirected_visit(self._gate, caller, *session.destination, name)
        visit.proxy = "transparent"
        return visit

    def _prepare(self, exchange: Exchange) -> None:
        """Point an allowed request at its target, and take out what was meant for the proxy."""
        session, flow, visit = exchange.session, exchange.flow, exchange.visit
        request, headers = flow.request, flow.request.headers
        # Not `request.host`, whose setter would rewrite the Host header.
        request.data.host = visit.target.host
        session.dials[visit.target] = visit
        session.open[flow.id] = visit
        self._gate.watch(visit, lambda: session.cut(flow.server_conn if flow.server_conn.connected else None))
        for name in ("proxy-authorization", "proxy-connection"):
            headers.pop(name, None)
        # After an upgrade to cleartext HTTP/2, further requests would pass unjudged.
        if "h2c" in headers.get("upgrade", "").lower():
            for name in ("upgrade", "http2-settings", "connection"):
                headers.pop(name, None)
        if headers.get("host", "").lower().startswith(HOST_ALIAS):
            headers["host"] = str(visit.target)
        if request.scheme == "http" and not session.tunnel and (parent := self._gate.parent_for(visit.target)):
            request.authority = str(visit.target).removesuffix(":80")
            if parent.authorization:
                headers["Proxy-Authorization"] = parent.authorization


def _require_well_formed(request: http.Request) -> None:
    """Refuse what could become two requests on its way to an HTTP/1 origin. Older mitmproxy releases let it through."""
    fields = request.headers.fields
    if not _TOKEN.fullmatch(request.data.method) or not _PATH.fullmatch(request.data.path):
        raise bad_request("the method or the path is not valid")
    if any(not _TOKEN.fullmatch(name) or _LINE_BREAK.search(value) for name, value in fields):
        raise bad_request("a header holds a line break or another forbidden character")
    if len(request.headers.get_all("host")) > 1:
        raise Refused(Decision("deny", "host-mismatch", "the request has more than one Host header"))
