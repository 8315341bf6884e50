"""Following a client's sockets until each has really closed.

mitmproxy can leave one open in three ways. A task that is cancelled while it waits for the handler's lock skips its
clean-up. A socket that is closed with bytes unsent stays until its peer takes them, which may be never. And a client
that is not being read, as it waits for an origin, is not seen to leave.
"""

from __future__ import annotations

import asyncio
import fcntl
import os
import select
import socket
import struct
import sys
import termios
import time
from collections import defaultdict
from collections.abc import Callable

from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.proxy import events

from ...egress.gate import HALF_CLOSED_SECONDS
from .handlers import Handler
from .last_bytes import keep_last_bytes

SWEEP_SECONDS = 0.5
# How long an origin may take none of the bytes that are left for it, once an HTTP client has gone.
STALL_SECONDS = 2.0

# mitmproxy allows a client 5 connections to an origin, and 5 that are finishing long streams would stall all else.
# This is one for each stream that a client may have, and some for those that are closing.
_MAX_CONNECTIONS_TO_ORIGIN = 128
# Only Linux reports a FIN that lies behind unread bytes.
_HUNG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class OpenSockets:
    """The sockets of one client: its own, and those to origins. `on_closed` is called as each of them really closes."""

    def __init__(self, handler: Handler, on_closed: Callable[[Connection], None]) -> None:
        # True for bytes that are relayed unread, whose client may close its half and still wait for an answer.
        self.allows_half_close = False
        self._handler, self._client, self._on_closed = handler, handler.client, on_closed
        # A connection that is being dialled has no transport yet.
        self._transports: dict[Connection, asyncio.WriteTransport | None] = {}
        self._closing: set[Connection] = set()
        # For a connection that is waited on: how many bytes were unsent, and since when.
        self._stalls: dict[Connection, tuple[int, float]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        handler.max_conns = defaultdict(lambda: asyncio.Semaphore(_MAX_CONNECTIONS_TO_ORIGIN))
        self._note_transport(self._client)
        _SWEEPER.add(self)

    def __len__(self) -> int:
        return len(self._transports)

    def client_inode(self) -> int:
        """The kernel's number for the client's socket, or 0 once that is closing."""
        transport = self._transports.get(self._client)
        return (
            os.fstat(transport.get_extra_info("socket").fileno()).st_ino
            if transport and not transport.is_closing()
            else 0
        )

    def dialling(self, server: Connection) -> None:
        """Call this in the task in which mitmproxy opens the connection, and which lasts as long as that does."""
        task = asyncio.current_task()
        assert task
        self._transports[server] = None
        task.add_done_callback(lambda _: self.close(server))

    def connected(self, server: Connection) -> None:
        self._note_transport(server)
        reader, transport = self._handler.transports[server].reader, self._transports[server]
        if transport and isinstance(reader, asyncio.StreamReader):
            keep_last_bytes(reader, transport)

    def _note_transport(self, connection: Connection) -> None:
        io = self._handler.transports.get(connection)
        self._transports[connection] = (
            io.writer.transport if io and isinstance(io.writer, asyncio.StreamWriter) else None
        )

    def close(self, connection: Connection) -> None:
        """Close a connection that mitmproxy has done with, once its last bytes have left."""
        if connection not in self._transports:
            return
        if connection in self._handler.transports:
            self._note_transport(connection)
            if connection is not self._client:
                self._finish_for_mitmproxy(connection)
        if transport := self._transports[connection]:
            transport.close()
        self._closing.add(connection)
        self._forget_if_flushed(connection)

    def abort(self, connection: Connection) -> None:
        """Close a connection without delivering what is buffered. With the client's go all the others."""
        for one in list(self._transports) if connection is self._client else [connection]:
            transport = self._transports.get(one)
            if transport and self._unsent(one):
                # A FIN would wait behind the bytes that the kernel holds for a peer that is not reading.
                transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            if transport and (self._unsent(one) or not transport.is_closing()):
                transport.abort()
        if (io := self._handler.transports.get(connection)) and io.handler:
            self._handler.close_connection(connection)

    def _finish_for_mitmproxy(self, server: Connection) -> None:
        """Do what the connection's task left undone. The layers know already if a dial failed."""

        async def tell_layers() -> None:
            server.state = ConnectionState.CLOSED
            await self._handler.server_event(events.ConnectionClosed(server))
            self._handler.transports.pop(server, None)

        if self._transports[server] is None:
            del self._handler.transports[server]
        elif self._client in self._handler.transports:
            self._tasks.add(task := asyncio.create_task(tell_layers()))
            task.add_done_callback(self._tasks.discard)

    def _unsent(self, connection: Connection) -> int:
        transport = self._transports.get(connection)
        return transport.get_write_buffer_size() if transport else 0

    def _untaken(self, server: Connection) -> int:
        """The bytes that an origin has yet to take, with those in the kernel.

        asyncio's share can stand still for many seconds, while a slow origin takes the megabytes that the kernel holds.
        """
        transport = self._transports.get(server)
        return transport.get_write_buffer_size() + _queued_in_kernel(transport) if transport else 0

    def _forget_if_flushed(self, connection: Connection) -> None:
        if self._unsent(connection):
            return
        del self._transports[connection]
        self._closing.discard(connection)
        self._stalls.pop(connection, None)
        if not self._transports:
            _SWEEPER.remove(self)
        self._on_closed(connection)

    def _has_stalled(self, connection: Connection, unsent: int) -> bool:
        before, since = self._stalls.get(connection, (None, 0.0))
        if unsent != before:
            self._stalls[connection] = (unsent, since := time.monotonic())
        return time.monotonic() - since >= (HALF_CLOSED_SECONDS if self.allows_half_close else STALL_SECONDS)

    def check(self) -> int | None:
        """Deal with the sockets that are closing. Give the client's descriptor, if it should be polled."""
        for connection in list(self._closing):
            # A client may pause for as long as it likes. If it dies, its socket fails.
            if connection is not self._client and self._has_stalled(connection, self._untaken(connection)):
                self.abort(connection)
            self._forget_if_flushed(connection)
        transport = self._transports.get(self._client)
        if not transport or self._client in self._closing or self._client not in self._handler.transports:
            return None
        if transport.is_closing():
            self.abort(self._client)
            return None
        return int(transport.get_extra_info("socket").fileno())

    def client_has_hung_up(self, *, was_reset: bool) -> None:
        """After a mere FIN, what the client sent before may still leave for as long as the origin takes it."""
        unsent = sum(self._untaken(server) for server in self._transports if server is not self._client)
        if was_reset or ((unsent or not self.allows_half_close) and self._has_stalled(self._client, unsent)):
            self.abort(self._client)


def _queued_in_kernel(transport: asyncio.WriteTransport) -> int:
    """The bytes of a socket that its peer has not acknowledged. Only Linux answers this question."""
    descriptor = transport.get_extra_info("socket").fileno()
    if sys.platform != "linux" or descriptor < 0:
        return 0
    return int.from_bytes(fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4)), sys.byteorder)


class _Sweeper:
    """The one timer that checks every client's sockets. It runs only while there are any."""

    def __init__(self) -> None:
        self._clients: set[OpenSockets] = set()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, sockets: OpenSockets) -> None:
        self._clients.add(sockets)
        self._timer = self._timer or asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep)

    def remove(self, sockets: OpenSockets) -> None:
        self._clients.discard(sockets)

    def _sweep(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep) if self._clients else None
        poll, by_descriptor = select.poll(), {}
        for sockets in list(self._clients):
            if (descriptor := sockets.check()) is not None:
                poll.register(descriptor, _HUNG_UP)
                by_descriptor[descriptor] = sockets
        for descriptor, flags in poll.poll(0):
            by_descriptor[descriptor].client_has_hung_up(was_reset=bool(flags & select.POLLERR))


_SWEEPER = _Sweeper()
