"""Listening on a TCP port of this machine."""

from __future__ import annotations

import errno
import socket

from .os_errors import ignoring

LOOPBACKS = ("127.0.0.1", "::1")
# What a machine without IPv6 says of ::1.
NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.ENETUNREACH)


def listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, backlog=socket.SOMAXCONN)


def listen_on_loopback(port: int) -> list[socket.socket]:
    """Take a port in both IP versions or in neither, since `localhost` may lead to either. Port 0 picks a free one."""
    sockets = [listen(LOOPBACKS[0], port)]
    try:
        with ignoring(*NO_IPV6):
            sockets.append(listen(LOOPBACKS[1], sockets[0].getsockname()[1]))
    except OSError:
        sockets[0].close()
        raise
    return sockets
