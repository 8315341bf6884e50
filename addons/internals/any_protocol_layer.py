"""The mitmproxy layer inside TLS that was decrypted only in case a request should need a secret."""

from __future__ import annotations

from mitmproxy.connection import ConnectionState
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import TCPLayer
from mitmproxy.proxy.layers.http import HTTPMode

from ...egress.sniff import HTTP_PROTOCOLS, sniff_protocol
from ..session import Session
from .http_layer import PolicedHttpLayer, is_backed_up


class AnyProtocolLayer(layer.Layer):
    """The layer that gives HTTP to the addons, and relays any other protocol between the two TLS connections.

    It goes by ALPN, or else by the first bytes. Nothing is injected into what it relays.
    """

    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context)
        assert session.tunnel
        self._session, self._tunnel = session, session.tunnel
        self._child: layer.Layer | None = None
        self._held = b""
        session.congestion.append(lambda _: self._child is not None and is_backed_up(self._child))

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        client, server = self.context.client, self.context.server
        if self._child:
            yield from self._pass_on(event)
        elif isinstance(event, events.Start):
            # An origin that was not verified must be sent nothing. The HTTP layer tells the client why.
            if client.alpn in HTTP_PROTOCOLS or not server.tls_established:
                yield from self._read_http()
        elif isinstance(event, events.DataReceived) and event.connection is server:
            yield from self._relay()
            yield from self._pass_on(event)
        elif isinstance(event, events.DataReceived):
            self._held += event.data
            if sniffed := sniff_protocol(self._held):
                yield from self._read_http() if sniffed.kind in ("http", "bad") else self._relay()
        elif isinstance(event, events.ConnectionClosed):
            for connection in (client, server):
                if connection.state is not ConnectionState.CLOSED:
                    yield commands.CloseConnection(connection)

    def _read_http(self) -> layer.CommandGenerator[None]:
        self._tunnel.uninspected = False
        yield from self._begin(PolicedHttpLayer(self.context, HTTPMode.transparent, self._session))

    def _relay(self) -> layer.CommandGenerator[None]:
        self._session.gate.record(self._tunnel)
        self._session.sockets.allows_half_close = True
        yield from self._begin(TCPLayer(self.context, ignore=True))

    def _begin(self, child: layer.Layer) -> layer.CommandGenerator[None]:
        self._child = child
        held, self._held = self._held, b""
        yield from child.handle_event(events.Start())
        if held:
            yield from self._pass_on(events.DataReceived(self.context.client, held))

    def _pass_on(self, event: events.Event) -> layer.CommandGenerator[None]:
        assert self._child
        if self._tunnel.uninspected and isinstance(event, events.DataReceived):
            size = len(event.data)
            sent, received = (size, 0) if event.connection is self.context.client else (0, size)
            self._session.gate.count(self._tunnel, sent, received)
        client_is_done = isinstance(event, events.ConnectionClosed) and event.connection is self.context.client
        if self._tunnel.uninspected and client_is_done and self._session.tunnel:
            self._session.gate.half_closed(self._tunnel)
        yield from self._child.handle_event(event)
