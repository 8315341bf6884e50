"""The addon that makes every upstream connection itself, so that the address dialled is one that was judged.

Putting the address in `server.address` would break mitmproxy's reuse of connections, which goes by name. So the name
stays, and the event loop's `create_connection` is given the socket to use, through a variable of the dialling task.
"""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from ..egress.attempt import Attempt
from ..egress.gate import EgressGate
from .session import Session, session_of

_DIAL: ContextVar[Callable[[], Awaitable[socket.socket]] | None] = ContextVar("dial", default=None)


class DialJudgedAddress:
    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate

    def load(self, _loader: object) -> None:
        loop = asyncio.get_running_loop()
        create_connection = partial(type(loop).create_connection, loop)

        async def pinned(factory: Any, *address: Any, **options: Any) -> Any:
            if (dial := _DIAL.get()) is None:
                return await create_connection(factory, *address, **options)
            _DIAL.set(None)
            return await create_connection(factory, sock=await dial())

        loop.create_connection = pinned  # type: ignore[method-assign,assignment]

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
            _DIAL.set(partial(self._dial, session, attempt, data))
            server.error = None

    def server_connected(self, data: ServerConnectionHookData) -> None:
        if _DIAL.get() is not None and (session := session_of(data.client)):
            session.cut()

    def server_disconnected(self, data: ServerConnectionHookData) -> None:
        if session := session_of(data.client):
            session.finish(data.server.id)

    async def _dial(self, session: Session, attempt: Attempt, data: ServerConnectionHookData) -> socket.socket:
        if sock := attempt.socket:
            attempt.socket = None
            return sock
        connection = attempt.child()
        sock = await self._gate.connect(connection, plain_http=not session.tunnel and not data.server.tls)
        if session_of(data.client):
            session.open[data.server.id] = connection
            self._gate.watch(connection, partial(session.cut, data.server))
        return sock
