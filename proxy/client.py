"""A connection that the daemon has accepted."""

from __future__ import annotations

import socket
import struct
from contextlib import suppress
from ipaddress import ip_address

from ..addons.crowd import Crowd
from ..addons.identity import socket_address
from ..addons.visit import Caller, Visit
from ..policy.addresses import Address

_SO_ORIGINAL_DST = 80


class Client:
    """`caller` is set when the listener belongs to one sandbox, and `destination` when the client was redirected."""

    def __init__(self, sock: socket.socket, peer: str, caller: Caller | None, crowd: Crowd) -> None:
        self.socket = sock
        self.peer = peer
        self.caller = caller
        self.seat = crowd.enter(caller.sandbox if caller else peer, self.hang_up)
        self.destination: tuple[Address, int] | None = None
        self.tunnel: Visit | None = None
        # True once the relay owns the socket, the seat and the tunnel.
        self.relayed = False

    def hang_up(self) -> None:
        """End the connection in a way that wakes whoever is waiting on it."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def find_destination(self) -> None:
        """Ask netfilter where the client was going. Raises OSError if it came to the listener by itself."""
        listener = self.socket.getsockname()
        if socket_address(listener[0]).version == 4:
            port, packed = struct.unpack_from("!2xH4s", self.socket.getsockopt(socket.IPPROTO_IP, _SO_ORIGINAL_DST, 16))
        else:
            port, packed = struct.unpack_from(
                "!2xH4x16s", self.socket.getsockopt(socket.IPPROTO_IPV6, _SO_ORIGINAL_DST, 28)
            )
        self.destination = (ip_address(packed), port)
        if self.destination == (socket_address(listener[0]), listener[1]):
            raise ConnectionError("the connection was not redirected")
