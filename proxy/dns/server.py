"""The resolver that sandboxes use, over UDP and TCP."""

from __future__ import annotations

import asyncio
import socket
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from typing import Any

from ...egress.attempt import Caller
from ...egress.errors import log_os_error
from ...egress.gate import EgressGate
from ...egress.identity import socket_address
from ..runtime import Runtime
from ..stream_server import Tasks, serve_streams, when_readable

# Datagrams beyond this are dropped, and the client asks again.
_MAX_WAITING_PER_CLIENT = 256
_MAX_WAITING = 4096
_READS_PER_TURN = 16
_MAX_QUERY = 4096
_IP_PKTINFO = 8 if sys.platform == "linux" else 26

_Ancillary = list[tuple[int, int, bytes]]


@asynccontextmanager
async def serve_dns(runtime: Runtime) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for address in runtime.options.listeners.get("dns", ()):
            stream = stack.enter_context(runtime.bind("dns", address))
            same_port = address._replace(port=stream.getsockname()[1])
            datagrams = stack.enter_context(runtime.bind("dns", same_port, socket.SOCK_DGRAM))
            for sock in (stream, datagrams):
                await stack.enter_async_context(answer_lookups(runtime.gate, sock))
        yield


def answer_lookups(
    gate: EgressGate, sock: socket.socket, caller: Caller | None = None
) -> AbstractAsyncContextManager[None]:
    """Serve a socket of either kind. With a `caller`, all who reach it are that sandbox."""
    if sock.type == socket.SOCK_STREAM:
        return serve_streams(sock, partial(_serve_tcp, gate, caller))
    return _Datagrams(gate, sock, caller).serve()


async def _reply(gate: EgressGate, query: bytes, peer: str, caller: Caller | None, *, datagram: bool) -> bytes | None:
    # dnspython is slow to import, and many daemons never get a query.
    from .responder import reply_to

    return await reply_to(gate, query, peer, caller, datagram=datagram)


async def _serve_tcp(
    gate: EgressGate, caller: Caller | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    while peer := writer.get_extra_info("peername"):
        query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
        if (reply := await _reply(gate, query, peer[0], caller, datagram=False)) is None:
            return
        writer.write(len(reply).to_bytes(2) + reply)
        await writer.drain()
        # Queries that are already buffered would otherwise keep the loop to themselves.
        await asyncio.sleep(0)


class _Datagrams:
    """The server of one UDP socket, with a task for each query that waits for its answer."""

    def __init__(self, gate: EgressGate, sock: socket.socket, caller: Caller | None) -> None:
        self._gate, self._socket, self._caller = gate, sock, caller
        self._tasks = Tasks()
        self._waiting: Counter[str] = Counter()

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[None]:
        if socket_address(self._socket.getsockname()[0]).is_unspecified:
            if self._socket.family == socket.AF_INET:
                self._socket.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
            else:
                self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        async with aclosing(self._tasks):
            with when_readable(self._socket, self._read):
                yield

    def _read(self) -> None:
        try:
            for _ in range(_READS_PER_TURN):
                query, arrival, _, peer = self._socket.recvmsg(_MAX_QUERY, socket.CMSG_SPACE(32))
                limit = _MAX_WAITING_PER_CLIENT if self._caller else _MAX_WAITING
                if self._waiting[peer[0]] < _MAX_WAITING_PER_CLIENT and len(self._tasks) < limit:
                    self._waiting[peer[0]] += 1
                    self._tasks.start(self._answer(query, arrival, peer))
        except BlockingIOError:
            return
        except OSError as error:
            log_os_error("a DNS query cannot be read", error)

    async def _answer(self, query: bytes, arrival: _Ancillary, peer: Any) -> None:
        try:
            if reply := await _reply(self._gate, query, peer[0], self._caller, datagram=True):
                self._socket.sendmsg([reply], _from_where_it_arrived(arrival), 0, peer)
        except OSError as error:
            log_os_error("a DNS query was not answered", error)
        finally:
            self._waiting -= Counter([peer[0]])


def _from_where_it_arrived(arrival: _Ancillary) -> _Ancillary:
    """Ancillary data that sends a reply from the address that was asked, as clients require, by any interface."""
    return [
        (level, kind, bytes(4) + data[4:] if level == socket.IPPROTO_IP else data[:16] + bytes(4))
        for level, kind, data in arrival
    ]
