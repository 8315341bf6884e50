"""A connection that the daemon has accepted."""

from __future__ import annotations

import errno
import socket
import struct
from ipaddress import ip_address

from ..policy.network.addresses import Address
from .attempt import Attempt, Caller
from .connection_limits import ConnectionLimiter
from .errors import log_os_error
from .identity import socket_address

_SO_ORIGINAL_DST = 80
_SOCKADDR = {4: (socket.IPPROTO_IP, "!2xH4s", 16), 6: (socket.IPPROTO_IPV6, "!2xH4x16s", 28)}


class Client:
    """An accepted connection, before the fast path or mitmproxy takes it.

    `caller` is set when the listener belongs to one sandbox, and `destination` when the client was redirected.
    """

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
        try:
            if self.socket.fileno() >= 0:
                self.socket.shutdown(socket.SHUT_RDWR)
        except OSError as error:
            log_os_error("a client cannot be hung up on", error)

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
        except OSError as error:
            # These two mean that netfilter tracks no such connection, or none at all.
            if error.errno not in (errno.ENOENT, errno.ENOPROTOOPT):
                log_os_error("a redirected client's destination cannot be read", error)
            return False
        self.destination = (ip_address(packed), port)
        return self.destination != listener
