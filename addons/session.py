"""What the addons know of one client connection."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

from mitmproxy.connection import Client, Connection, Server
from mitmproxy.proxy.server import ConnectionHandler

from ..egress.attempt import Caller, Visit
from ..egress.connection_limits import Seat
from ..egress.gate import Gate
from ..egress.identity import identify
from ..egress.refusals import Reply
from ..policy.network.addresses import Address

_SESSIONS: WeakKeyDictionary[Client, Session] = WeakKeyDictionary()


class Session:
    """`caller` is set when the listener belongs to one sandbox; `destination` when the client was redirected."""

    def __init__(
        self,
        gate: Gate,
        handler: ConnectionHandler,
        seat: Seat,
        caller: Caller | None = None,
        destination: tuple[Address, int] | None = None,
    ) -> None:
        self.gate = gate
        self.handler = handler
        self.seat = seat
        self.caller = caller
        self.destination = destination
        # The one target of all that follows, once a CONNECT or a ClientHello has fixed it.
        self.tunnel: Visit | None = None
        # Set when the tunnel was refused, and is kept open only to say so inside TLS.
        self.refusal: Reply | None = None
        # The vetted visit on whose authority each address may next be dialled.
        self.dials: dict[tuple[str, int], Visit] = {}
        # All else that must be released when the client goes: requests in flight and upstream connections.
        self.open: dict[object, Visit] = {}
        # Each says whether so much of what a connection sent is still waiting that reading from it should pause.
        self.congestion: list[Callable[[Connection], bool]] = []
        _SESSIONS[handler.client] = self

    def identify(self, visit: Visit, authorization: str | None = None) -> Caller:
        """Bring the policy up to date, and say who is asking. `visit` learns it even if there is no seat left."""
        snapshot = self.gate.refresh()
        peer = self.handler.client.peername[0]
        visit.caller = self.caller or identify(snapshot, peer, authorization, redirected=self.destination is not None)
        self.gate.crowd.claim(self.seat, visit.caller.sandbox)
        return visit.caller

    def begin_tunnel(self, visit: Visit) -> None:
        self.end_tunnel()
        self.tunnel = visit
        self.gate.watch(visit, self.cut)

    def end_tunnel(self) -> None:
        if self.tunnel:
            self.gate.release(self.tunnel)
            self.tunnel = None

    def finish(self, key: object) -> None:
        if visit := self.open.pop(key, None):
            self.gate.release(visit)

    def cut(self, server: Server | None = None) -> None:
        """Drop one upstream connection, or the client's and so all of them, without delivering what is buffered."""
        connection = server or self.handler.client
        if (io := self.handler.transports.get(connection)) is None:
            return
        if isinstance(io.writer, asyncio.StreamWriter):
            io.writer.transport.abort()
        if io.handler:
            self.handler.close_connection(connection)

    def close(self) -> None:
        self.end_tunnel()
        for key in list(self.open):
            self.finish(key)
        self.gate.crowd.leave(self.seat)
        _SESSIONS.pop(self.handler.client, None)


def session_of(client: Client) -> Session | None:
    return _SESSIONS.get(client)
