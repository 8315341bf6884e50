"""A connection that the daemon has accepted."""

from __future__ import annotations

import socket
import struct
from contextlib import suppress
from ipaddress import ip_address

from ..policy.network.addresses import Address
from .attempt import Attempt, Caller
from .connection_limits import ConnectionLimiter
from .identity import socket_address

_SO_ORIGINAL_DST = 80
_SOCKADDR = {4: (socket.IPPROTO_IP, "!2xH4s", 16), 6: (socket.IPPROTO_IPV6, "!2xH4x16s", 28)}


class Client:
    """`caller` is set when the listener belongs to one sandbox, and `destination` when the client was redirected."""

    def __init__(self, sock: socket.socket, peer: str, caller: Caller | None, limiter: ConnectionLimiter) -> None:
        self.socket = sock
        self.peer = peer
        self.caller = caller
        self.slot = limiter.enter(caller.sandbox if caller else peer, self.hang_up)
        self.destination: tuple[Address, int] | None = None
        self.tunnel: Attempt | None = None
        # True once the relay owns the socket, the slot and the tunnel.
        self.relayed = False

    def hang_up(self) -> None:
        """End the connection in a way that wakes whoever is waiting on it."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    @property
    def listener(self) -> tuple[Address, int]:
        host, port, *_ = self.socket.getsockname()
        return socket_address(host), port

    def find_destination(self) -> bool:
        """Ask netfilter where the client was going. False if it came to the listener by itself."""
        listener = self.listener
        level, layout, size = _SOCKADDR[listener[0].version]
        try:
            port, packed = struct.unpack_from(layout, self.socket.getsockopt(level, _SO_ORIGINAL_DST, size))
        except OSError:
            return False
        self.destination = (ip_address(packed), port)
        return self.destination != listener
