"""What the addons know of one client connection."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary, WeakSet

from mitmproxy.connection import Client, Connection, Server

from ..egress.api_calls import Senders
from ..egress.attempt import Attempt, Caller, Refused, Unreachable
from ..egress.connection_limits import Slot
from ..egress.gate import EgressGate
from ..egress.identity import await_keys, identify, socket_address
from ..egress.refusals import Reply, fail
from ..policy.network.addresses import Address
from ..system import process_tree
from .internals import handlers
from .internals.open_sockets import OpenSockets

_SESSIONS: WeakKeyDictionary[Client, Session] = WeakKeyDictionary()


class Session:
    """The state of one client connection, shared by the addons and the layers.

    `caller` is set when the listener belongs to one sandbox, and `destination` when the client was redirected.
    """

    def __init__(
        self,
        gate: EgressGate,
        handler: handlers.Handler,
        slot: Slot,
        caller: Caller | None = None,
        destination: tuple[Address, int] | None = None,
    ) -> None:
        self.gate = gate
        self.handler = handler
        self.client = handlers.client_of(handler)
        self.slot = slot
        self.caller = caller
        self.destination = destination
        # The one target of all that follows, once a CONNECT or a ClientHello has fixed it.
        self.tunnel: Attempt | None = None
        # Set when the tunnel was refused, and is kept open only to say so inside TLS.
        self.refusal: Reply | None = None
        # Why TLS with the tunnel's origin failed, until a request has logged it. If none does, the tunnel's end does.
        self.origin_failure: str | None = None
        # Why the latest dial was refused, if it was. mitmproxy passes on only the text of an error.
        self.dial_refusal: Refused | None = None
        self.were_cut: WeakSet[Connection] = WeakSet()
        # For each host and port, the allowed attempt whose judged addresses the next connection to it will use.
        self.dials: dict[tuple[str, int], Attempt] = {}
        # Requests in flight and upstream connections, by mitmproxy's id. They are released when the client goes.
        self.open: dict[object, Attempt] = {}
        # Each layer adds a function that says whether it is backed up, so that reading a connection should pause.
        self.congestion: list[Callable[[Connection], bool]] = []
        self.sockets = OpenSockets(handler, self._on_socket_closed)
        # Set once the client has gone and the last of its sockets has closed. Until then it is counted and watched.
        self.ended = asyncio.Event()
        self._has_left = False
        self.senders = Senders(self._connection)
        self._opening: asyncio.Timeout | None = None
        _SESSIONS[self.client] = self

    async def authenticate(self, attempt: Attempt, authorization: str | None) -> Caller:
        """As `identify`, but it waits for an issuer's keys if the client's token needs them."""
        if authorization and not self.caller:
            await await_keys(self.gate.refresh, self.gate.tokens, authorization)
        return self.identify(attempt, authorization)

    def identify(self, attempt: Attempt, authorization: str | None = None) -> Caller:
        """Bring the policy up to date, and say who is asking. `attempt` learns it even if there is no slot left."""
        snapshot = self.gate.refresh()
        peer = self.client.peername[0]
        attempt.caller = self.caller or identify(
            snapshot, peer, authorization, redirected=self.destination is not None, tokens=self.gate.tokens
        )
        if not self._has_left:
            self.gate.limiter.claim(self.slot, attempt.caller.sandbox)
        return attempt.caller

    async def open_tunnel(self, attempt: Attempt) -> None:
        """Have the gate judge and connect a tunnel, but give up as soon as the client leaves."""
        try:
            async with asyncio.timeout(0 if self._has_left else None) as self._opening:
                await self.gate.open_tunnel(attempt)
        except TimeoutError:
            raise Unreachable("the client left before the origin answered") from None
        finally:
            self._opening = None

    def begin_tunnel(self, attempt: Attempt) -> None:
        self.end_tunnel()
        self.tunnel = attempt
        self.gate.watch(attempt, self.cut)
        if self.ended.is_set():
            self.end_tunnel()

    def end_tunnel(self) -> None:
        if self.tunnel:
            if cause := self.origin_failure:
                self.origin_failure = None
                fail(self.gate, self.tunnel, Unreachable(cause))
            self.gate.release(self.tunnel)
            self.tunnel = None

    def finish(self, key: object) -> None:
        if attempt := self.open.pop(key, None):
            self.gate.release(attempt)

    def cut(self, server: Server | None = None) -> None:
        """Drop one upstream connection, or the client's and so all of them, without delivering what is buffered."""
        self.were_cut.add(server or self.client)
        self.sockets.abort(server or self.client)

    def _connection(self) -> process_tree.Connection:
        source, listener = ((socket_address(end[0]), end[1]) for end in (self.client.peername, self.client.sockname))
        return process_tree.Connection(source, self.destination or listener, self.sockets.client_inode())

    def count_sockets(self) -> None:
        """Count each upstream socket past the first as one more connection. `Refused` if the sandbox has too many."""
        self.gate.limiter.resize(self.slot, max(1, len(self.sockets) - 1))

    def close(self) -> None:
        """The client has gone. It can be repeated."""
        if self._has_left:
            return
        self._has_left = True
        _SESSIONS.pop(self.client, None)
        if self._opening:
            self._opening.reschedule(0)
        self.sockets.close(self.client)

    def _on_socket_closed(self, connection: Connection) -> None:
        self.finish(connection.id)
        if self.sockets:
            self.gate.limiter.resize(self.slot, max(1, min(self.slot.size, len(self.sockets) - 1)))
            return
        self.end_tunnel()
        for key in list(self.open):
            self.finish(key)
        self.gate.limiter.leave(self.slot)
        self.ended.set()


def session_of(client: Client) -> Session | None:
    return _SESSIONS.get(client)
