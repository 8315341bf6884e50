"""Accepting connections, and sending each to the fast path or to mitmproxy."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..addons.internals.host import MitmproxyHost
from ..egress.attempt import Attempt, Caller, Refused
from ..egress.client import Client
from ..egress.errors import log_internal_error, log_os_error
from ..egress.gate import EgressGate
from ..egress.identity import STRANGER, identify
from ..egress.routing import bad_request
from ..egress.sockets import OUT_OF_DESCRIPTORS_PAUSE, peek, tune
from ..policy.network.hosts import Target
from .fast_path.handler import FastPath

if TYPE_CHECKING:
    from .postgres.server import PostgresServer

BACKLOG = 4096
_ACCEPTS_PER_TURN = 16


class Acceptor:
    """The entry for all the proxy's listeners: it offers a client to the fast path, and else to mitmproxy.

    A Postgres client uses the forward proxy's port too, so that every sandbox has a way to it.
    """

    def __init__(self, gate: EgressGate, upstream_cas: Sequence[str], *, fast: bool) -> None:
        self.gate, self._upstream_cas = gate, upstream_cas
        self._mitmproxy = MitmproxyHost(gate, upstream_cas)
        self._fast_path = FastPath(gate) if fast else None

    def listen(self, sock: socket.socket, *, transparent: bool = False, caller: Caller | None = None) -> Listener:
        """Serve a listening socket until the result is closed. With a `caller`, all who reach it are that sandbox."""
        return Listener(self, sock, transparent, caller)

    def close(self) -> None:
        if self._fast_path:
            self._fast_path.close()

    async def serve(self, client: Client, transparent: bool) -> None:
        handed_over = False
        try:
            client.socket.setblocking(False)
            if transparent and not client.find_destination():
                self._log_direct(client)
            elif not (self._fast_path and await self._fast_path.take(client)):
                is_postgres = not transparent and not client.tunnel and await self._is_postgres(client)
                handed_over = True
                await (self._postgres if is_postgres else self._mitmproxy).serve(client)
        except OSError as error:
            log_os_error("a client's connection failed", error)
        except Exception as error:
            log_internal_error(error)
        finally:
            if not client.relayed:
                if client.tunnel:
                    self.gate.release(client.tunnel)
                self.gate.limiter.leave(client.slot)
                # The transport closes its socket itself, once the last bytes are sent.
                if not handed_over:
                    client.socket.close()

    async def _is_postgres(self, client: Client) -> bool:
        """With no such secret, the libraries may be missing, and mitmproxy logs the client as a bad request."""
        if not await peek(client.socket, _begins_as_postgres):
            return False
        return any(secret.is_for_service("postgres") for secret in self.gate.secrets.current().secrets)

    @cached_property
    def _postgres(self) -> PostgresServer:
        from .postgres.server import PostgresServer

        return PostgresServer(self.gate, self._upstream_cas)

    def _log_direct(self, client: Client) -> None:
        """Log the refusal of a client that connected to the transparent port without being redirected."""
        address, port = client.listener
        attempt = Attempt(STRANGER, Target(str(address), port), "network")
        with suppress(Refused):
            attempt.caller = client.caller or identify(self.gate.refresh(), client.peer, redirected=True)
        self.gate.record(attempt, bad_request("this port takes only redirected connections").decision)


def _begins_as_postgres(data: bytes) -> bool:
    """Its first message begins with a length of four bytes, and no request of HTTP with a zero."""
    return data[:1] == b"\0"


class Listener:
    """One listening socket, with a task for each client that it has accepted."""

    def __init__(self, acceptor: Acceptor, sock: socket.socket, transparent: bool, caller: Caller | None) -> None:
        self._acceptor, self._socket, self._transparent, self._caller = acceptor, sock, transparent, caller
        self._loop = asyncio.get_running_loop()
        self._serving: dict[asyncio.Task[None], Client] = {}
        # The sockets that it accepts inherit the options.
        tune(sock)
        if not transparent and hasattr(socket, "TCP_DEFER_ACCEPT"):
            # A client of a forward proxy always speaks first, so the kernel can wait for that in our place.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)
        self._resume()

    def close(self) -> None:
        """Stop accepting, and hang up on the clients that the relay does not have."""
        self._close_socket()
        for client in self._serving.values():
            client.hang_up()

    def stop_accepting(self) -> None:
        """Take the clients that the kernel has already let in, which closing would reset, and then no more."""
        for _ in range(BACKLOG // _ACCEPTS_PER_TURN):
            if self._accept() < _ACCEPTS_PER_TURN:
                break
        self._close_socket()

    def _close_socket(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._socket.close()

    def _resume(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.add_reader(self._socket, self._accept)

    def _accept(self) -> int:
        arrived = list(self._arrivals())
        with self._acceptor.gate.one_refresh():
            for sock, peer in arrived:
                client = Client(sock, peer[0], self._caller, self._acceptor.gate.limiter)
                task = self._loop.create_task(self._acceptor.serve(client, self._transparent))
                self._serving[task] = client
                task.add_done_callback(self._serving.pop)
        return len(arrived)

    def _arrivals(self) -> Iterator[tuple[socket.socket, Any]]:
        try:
            for _ in range(_ACCEPTS_PER_TURN):
                yield self._socket.accept()
        except BlockingIOError:
            return
        except ConnectionError as error:
            log_os_error("a client left before it was accepted", error)
        except OSError as error:
            log_os_error("a connection cannot be accepted", error)
            self._acceptor.gate.limiter.close_silent(seconds=1)
            self._loop.remove_reader(self._socket)
            self._loop.call_later(OUT_OF_DESCRIPTORS_PAUSE, self._resume)
