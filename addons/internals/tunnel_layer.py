"""The mitmproxy layer of a tunnel or a redirected connection: it holds the first bytes until they are judged."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from mitmproxy.connection import Connection, ConnectionState, Server
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import ClientTLSLayer, ServerTLSLayer
from mitmproxy.proxy.layers.http import HTTPMode

from ...egress.attempt import Unreachable
from ...egress.refusals import fail
from ...egress.routing import TunnelRoute, bad_request
from ...egress.sniff import SILENCE, SniffResult, sniff_protocol
from ..session import Session
from .any_protocol_layer import AnyProtocolLayer
from .http_layer import PolicedHttpLayer, is_backed_up

# A redirected client that is silent this long may be waiting for the server to speak first.
SERVER_FIRST_SECONDS = 0.3
# How much longer to wait for a silent client that is refused unless it names an allowed host.
PATIENCE_SECONDS = 4.0
_WEB_PORTS = (80, 443)


@dataclass
class TunnelStart:
    """The argument of the `tunnel_start` hook: what a tunnel's first bytes are, and the route that an addon chose.

    With `tentative`, the client has been silent so far. The hook is asked if it may pass, and logs no refusal.
    """

    session: Session
    sniffed: SniffResult
    tentative: bool = False
    route: TunnelRoute | None = None


@dataclass
class TunnelStartHook(commands.StartHook):
    """Our own hook, for when a tunnel's start has been read. An addon sets the route, or the tunnel is closed."""

    start: TunnelStart


class TunnelLayer(layer.Layer):
    """The layer that carries one tunnel. It holds the client's first bytes and fires `tunnel_start` with them.

    Then it relays the bytes unread, hands them to an HTTP layer (behind TLS layers, to decrypt), or closes.
    """

    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context)
        self._session = session
        self._client = context.client
        self._server: Server | None = None
        self._child: layer.Layer | None = None
        # A server that was guessed for a silent client and then replaced. Its events are ignored.
        self._abandoned: Server | None = None
        self._held = b""
        # The client's first line, while it is relayed but could still turn out to be an HTTP request.
        self._first_line: bytes | None = b""
        self._relaying = self._closed = self._tried_silence = False
        self._ended: set[Connection] = set()
        self._layers: list[layer.Layer] = [self]
        session.sockets.allows_half_close = True
        session.congestion.append(lambda _: any(map(is_backed_up, self._layers)))

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._closed or (isinstance(event, events.ConnectionEvent) and event.connection is self._abandoned):
            return
        if isinstance(event, events.Wakeup) and isinstance(event.command, _Silence):
            if not (self._child or self._relaying or self._held):
                yield from self._on_silence()
        elif self._child:
            yield from self._child.handle_event(event)
        elif isinstance(event, events.Start):
            yield from self._start()
        elif isinstance(event, events.DataReceived):
            yield from (
                self._from_client(event.data) if event.connection is self._client else self._from_server(event.data)
            )
        elif isinstance(event, events.ConnectionClosed):
            yield from self._on_end(event.connection)

    def _start(self) -> layer.CommandGenerator[None]:
        if self._session.destination and not self._session.tunnel:
            yield _Silence(PATIENCE_SECONDS if self._session.destination[1] in _WEB_PORTS else SERVER_FIRST_SECONDS)
        elif self._session.refusal:
            self._tried_silence = True
            yield _Silence(PATIENCE_SECONDS)
        else:
            yield from self._attach_server()

    def _on_silence(self) -> layer.CommandGenerator[None]:
        if self._tried_silence:
            yield from self._judge(SILENCE)
            return
        self._tried_silence = True
        start = TunnelStart(self._session, SILENCE, tentative=True)
        yield TunnelStartHook(start)
        if start.route:
            yield from self._attach_server()
        else:
            yield _Silence(PATIENCE_SECONDS)

    def _from_server(self, data: bytes) -> layer.CommandGenerator[None]:
        if not self._relaying:
            yield from self._judge(SILENCE)
        if self._relaying:
            self._count(0, len(data))
            yield commands.SendData(self._client, data)

    def _from_client(self, data: bytes) -> layer.CommandGenerator[None]:
        self._held += data
        if self._first_line is not None:
            sniffed = sniff_protocol(self._first_line + self._held)
            if sniffed is None and not self._first_line:
                return
            if sniffed and sniffed.kind in ("tls", "http", "bad") and self._first_line:
                assert self._session.tunnel
                fail(self._session.gate, self._session.tunnel, bad_request("a request began like another protocol"))
                yield from self._close()
                return
            unfinished = sniffed is None or sniffed.kind == "text"
            self._first_line = self._first_line + self._held if unfinished else None
            if sniffed and (not self._relaying or sniffed.kind in ("tls", "http", "bad")):
                yield from self._judge(sniffed)
        yield from self._flush()

    def _judge(self, sniffed: SniffResult) -> layer.CommandGenerator[None]:
        named = sniffed.kind == "http" or sniffed.server_name is not None
        if named and self._session.destination and self._server and not self._relaying:
            # The client was taken for silent, but has now named its server. That replaces the one guessed for it.
            yield commands.CloseConnection(self._server)
            self._abandoned, self._server = self._server, None
            self._session.end_tunnel()
        start = TunnelStart(self._session, sniffed)
        yield TunnelStartHook(start)
        self._relaying = start.route == "relay"
        if start.route is None:
            yield from self._close()
            return
        if self._session.tunnel and not self._session.refusal and not self._server:
            yield from self._attach_server()
        if self._client.state is ConnectionState.CLOSED and not self._relaying:
            # It left while it was being judged, and mitmproxy's TLS layer cannot start on a closed connection.
            yield from self._close()
        if not self._relaying and not self._closed:
            yield from self._hand_over(start.route)

    def _attach_server(self) -> layer.CommandGenerator[None]:
        assert self._session.tunnel
        self._server = Server(address=tuple(self._session.tunnel.target))  # type: ignore[arg-type]
        if error := (yield commands.OpenConnection(self._server)):
            if self._session.tunnel:
                fail(self._session.gate, self._session.tunnel, Unreachable(error))
            yield from self._close()

    def _hand_over(self, route: TunnelRoute) -> layer.CommandGenerator[None]:
        decrypt = route in ("decrypt", "decrypt-any")
        self._session.sockets.allows_half_close = False
        context = self.context.fork()
        context.server = self._server or Server(address=("unknown", 0))
        stack: list[layer.Layer] = []
        if decrypt and self._server:
            stack.append(ServerTLSLayer(context))
        if decrypt:
            stack.append(ClientTLSLayer(context))
        if self._session.destination and not self._server:
            context.server.address = (str(self._session.destination[0]), self._session.destination[1])
        if route == "decrypt-any":
            stack.append(AnyProtocolLayer(context, self._session))
        else:
            stack.append(PolicedHttpLayer(context, HTTPMode.transparent, self._session))
        for upper, lower in pairwise(stack):
            upper.child_layer = lower  # type: ignore[attr-defined]
        self._layers += stack
        self._child = stack[0]
        held, self._held = self._held, b""
        yield from self._child.handle_event(events.Start())
        yield from self._child.handle_event(events.DataReceived(self._client, held))

    def _flush(self) -> layer.CommandGenerator[None]:
        if self._relaying and self._held and self._server:
            held, self._held = self._held, b""
            self._count(len(held), 0)
            yield commands.SendData(self._server, held)

    def _on_end(self, connection: Connection) -> layer.CommandGenerator[None]:
        self._ended.add(connection)
        half_closed = len(self._ended) == 1 and connection.state is not ConnectionState.CLOSED
        if half_closed and connection is self._client and not self._relaying:
            yield from self._judge(SILENCE)
        if half_closed and self._relaying and self._server:
            if connection is self._client and self._session.tunnel:
                self._session.gate.half_closed(self._session.tunnel)
                yield from self._flush()
            yield commands.CloseTcpConnection(self._server if connection is self._client else self._client, True)
        else:
            yield from self._close()

    def _close(self) -> layer.CommandGenerator[None]:
        self._closed, self._relaying = True, False
        for connection in (self._server, self._client):
            if connection and connection.state is not ConnectionState.CLOSED:
                yield commands.CloseConnection(connection)

    def _count(self, sent: int, received: int) -> None:
        if self._session.tunnel:
            self._session.gate.count(self._session.tunnel, sent, received)


class _Silence(commands.RequestWakeup):
    """The timer for a client that says nothing. Its type tells it from the timers of the layers below."""
