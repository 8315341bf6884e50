"""The mitmproxy layer at the top of every client connection."""

from __future__ import annotations

from mitmproxy.connection import Connection, Server
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode

from ...egress.errors import log_internal_error
from ...egress.refusals import fail
from ..session import Session
from .http_layer import BecomeTunnel, PolicedHttpLayer
from .tunnel_layer import TunnelLayer


class RootLayer(layer.Layer):
    """The top layer, whose child speaks HTTP as a forward proxy or carries a tunnel. If that raises, it closes.

    After a CONNECT the HTTP layer is dropped, not passed through as mitmproxy does, which would lose half-closes.
    """

    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context)
        self._session = session
        self._retired: set[Connection] = set()
        self._child: layer.Layer | None
        if session.tunnel or session.destination:
            self._child = TunnelLayer(context, session)
        else:
            self._child = PolicedHttpLayer(context.fork(), HTTPMode.regular, session)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        raise NotImplementedError

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._child is None or (isinstance(event, events.ConnectionEvent) and event.connection in self._retired):
            return
        try:
            tunnel = None
            for command in self._child.handle_event(event):
                if isinstance(command, BecomeTunnel):
                    tunnel = command
                else:
                    yield command
            if tunnel:
                yield from self._become_tunnel(tunnel.early_data)
        except Exception as error:
            self._child = None
            if self._session.tunnel:
                fail(self._session.gate, self._session.tunnel, error)
            else:
                log_internal_error(error)
            yield commands.CloseConnection(self.context.client)

    def _become_tunnel(self, early_data: bytes) -> layer.CommandGenerator[None]:
        self._retired = {server for server in self._session.handler.transports if isinstance(server, Server)}
        for server in self._retired:
            yield commands.CloseConnection(server)
        self._session.congestion.clear()
        self._child = TunnelLayer(self.context, self._session)
        yield from self._child.handle_event(events.Start())
        if early_data:
            yield from self._child.handle_event(events.DataReceived(self.context.client, early_data))
