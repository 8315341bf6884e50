"""The addon that makes every upstream connection itself, so that the address dialled is one that was judged.

Putting the address in `server.address` would break mitmproxy's reuse of connections, which goes by name. So the name
stays, and `internals/event_loop.py` hands mitmproxy the socket to use.
"""

from __future__ import annotations

import socket
from functools import partial

from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from ..egress.attempt import Attempt, Refused, Unreachable
from ..egress.gate import EgressGate
from .internals import event_loop
from .session import Session, session_of


class DialJudgedAddress:
    """The addon that vetoes every upstream connection but those of an allowed attempt, and dials those itself."""

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate

    def load(self, _loader: object) -> None:
        event_loop.install()

    def server_connect(self, data: ServerConnectionHookData) -> None:
        server = data.server
        server.error = "no rule has allowed this connection"
        session = session_of(data.client)
        if session is None or session.refusal or server.address is None or server.transport_protocol != "tcp":
            return
        attempt = session.tunnel or session.dials.get(server.address[:2])
        if attempt and attempt.target == server.address[:2]:
            # Certificates are checked against this name, and inside a tunnel the client would otherwise choose it.
            server.sni = attempt.target.host
            event_loop.dial_next_with(partial(self._dial, session, attempt, data))
            session.sockets.dialling(server)
            session.dial_refusal = server.error = None

    def server_connected(self, data: ServerConnectionHookData) -> None:
        if session := session_of(data.client):
            session.sockets.connected(data.server)
            # A connection that we did not dial may lead to an address that was never judged.
            if event_loop.dial_was_skipped():
                session.cut()

    async def _dial(self, session: Session, attempt: Attempt, data: ServerConnectionHookData) -> socket.socket:
        if sock := attempt.socket:
            attempt.socket = None
            return sock
        connection = attempt.child()
        try:
            session.count_sockets()
            if session.tunnel:
                await self._judge_addresses_again(session, connection)
        except Refused as refusal:
            session.dial_refusal = refusal
            raise Unreachable(str(refusal)) from None
        sock = await self._gate.connect(connection, plain_http=not session.tunnel and not data.server.tls)
        session.open[data.server.id] = connection
        self._gate.watch(connection, partial(session.cut, data.server))
        return sock

    async def _judge_addresses_again(self, session: Session, connection: Attempt) -> None:
        """A tunnel can outlast its origin's addresses, so a name that the client gave is looked up afresh."""
        if connection.forwarded or session.client.sni:
            connection.addresses = None
        await self._gate.check_addresses(connection)
