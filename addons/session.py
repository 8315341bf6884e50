"""What the addons know of one client connection."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

from mitmproxy.connection import Client, Connection, Server
from mitmproxy.proxy.server import ConnectionHandler

from ..egress.attempt import Attempt, Caller
from ..egress.connection_limits import Slot
from ..egress.gate import EgressGate
from ..egress.identity import identify
from ..egress.refusals import Reply
from ..policy.network.addresses import Address

_SESSIONS: WeakKeyDictionary[Client, Session] = WeakKeyDictionary()


class Session:
    """`caller` is set when the listener belongs to one sandbox; `destination` when the client was redirected."""

    def __init__(
        self,
        gate: EgressGate,
        handler: ConnectionHandler,
        slot: Slot,
        caller: Caller | None = None,
        destination: tuple[Address, int] | None = None,
    ) -> None:
        self.gate = gate
        self.handler = handler
        self.slot = slot
        self.caller = caller
        self.destination = destination
        # The one target of all that follows, once a CONNECT or a ClientHello has fixed it.
        self.tunnel: Attempt | None = None
        # Set when the tunnel was refused, and is kept open only to say so inside TLS.
        self.refusal: Reply | None = None
        # The vetted attempt on whose authority each address may next be dialled.
        self.dials: dict[tuple[str, int], Attempt] = {}
        # All else that must be released when the client goes: requests in flight and upstream connections.
        self.open: dict[object, Attempt] = {}
        # Each says whether so much of what a connection sent is still waiting that reading from it should pause.
        self.congestion: list[Callable[[Connection], bool]] = []
        _SESSIONS[handler.client] = self

    def identify(self, attempt: Attempt, authorization: str | None = None) -> Caller:
        """Bring the policy up to date, and say who is asking. `attempt` learns it even if there is no slot left."""
        snapshot = self.gate.refresh()
        peer = self.handler.client.peername[0]
        attempt.caller = self.caller or identify(snapshot, peer, authorization, redirected=self.destination is not None)
        self.gate.limiter.claim(self.slot, attempt.caller.sandbox)
        return attempt.caller

    def begin_tunnel(self, attempt: Attempt) -> None:
        self.end_tunnel()
        self.tunnel = attempt
        self.gate.watch(attempt, self.cut)

    def end_tunnel(self) -> None:
        if self.tunnel:
            self.gate.release(self.tunnel)
            self.tunnel = None

    def finish(self, key: object) -> None:
        if attempt := self.open.pop(key, None):
            self.gate.release(attempt)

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
        self.gate.limiter.leave(self.slot)
        _SESSIONS.pop(self.handler.client, None)


def session_of(client: Client) -> Session | None:
    return _SESSIONS.get(client)
