"""Opening connections: to a judged address, or through the company's proxy."""

from __future__ import annotations

import asyncio
import base64
import errno
import os
import re
import socket
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, zip_longest
from urllib.parse import unquote, urlsplit

from ..policy.errors import SbxError
from ..policy.network.addresses import Address
from ..policy.network.hosts import Target, as_address, is_localhost, parse_target
from ..policy.network.index import HostIndex
from ..policy.network.patterns import parse_pattern
from .attempt import Unreachable
from .sockets import head_of, peek, ready, tune

CONNECT_SECONDS = 15.0
# The time limit for each address but the last.
ATTEMPT_SECONDS = 3.0
MAX_ATTEMPTS = 6


@lru_cache(maxsize=4096)
def _text_of(address: Address) -> str:
    """`ipaddress` works the text out anew each time."""
    return str(address)


async def dial(addresses: Sequence[Address], port: int) -> tuple[socket.socket, Address]:
    """Connect to the first address that answers, taking the two families by turns."""
    order = addresses
    if len(order) > 2 and len(set(map(type, order))) > 1:
        first_family = [address for address in order if address.version == order[0].version]
        other_family = [address for address in order if address.version != order[0].version]
        order = [address for address in chain(*zip_longest(first_family, other_family)) if address is not None]
    order = order[:MAX_ATTEMPTS]
    causes = []
    for address in order:
        try:
            return await _connect(address, port, CONNECT_SECONDS if address is order[-1] else ATTEMPT_SECONDS), address
        except OSError as error:
            causes.append(os.strerror(error.errno or errno.EIO))
    raise Unreachable(causes[0])


async def _connect(address: Address, port: int, seconds: float) -> socket.socket:
    sock = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        tune(sock)
        destination = (_text_of(address), port)
        code = sock.connect_ex(destination)
        if code == errno.EINPROGRESS:
            # A near origin has answered by now, which saves a turn of the event loop.
            code = sock.connect_ex(destination)
        if code in (errno.EINPROGRESS, errno.EALREADY):
            answered = await ready(sock, writing=True, timeout=seconds)
            code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) if answered else errno.ETIMEDOUT
        if code not in (0, errno.EISCONN):
            raise OSError(code, os.strerror(code))
    except BaseException:
        sock.close()
        raise
    return sock


class UpstreamProxy:
    """An upstream HTTP proxy, and the hosts that are reached without it."""

    def __init__(self, url: str, bypass: Sequence[str] = ()) -> None:
        url = url.strip() if "://" in url else f"http://{url.strip()}"
        try:
            parts = urlsplit(url)
            self.target = parse_target(url)
            if parts.scheme != "http" or parts.path not in ("", "/") or parts.query or parts.fragment:
                raise ValueError
        except (ValueError, SbxError):
            # The URL may hold a password, so it is not quoted.
            raise SbxError("the upstream proxy's URL is not valid", "write http://[USER:PASSWORD@]HOST:PORT") from None
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        self.authorization = "Basic " + base64.b64encode(login.encode()).decode() if parts.username else ""
        self._bypass = HostIndex((parse_pattern(text), None) for text in bypass)

    def carries(self, target: Target) -> bool:
        """Whether traffic to `target` goes through this proxy. Loopback never does, as it means this machine."""
        address = as_address(target.host)
        if is_localhost(target.host) or (address and address.is_loopback):
            return False
        return not any(pattern.port in (None, target.port) for pattern, _ in self._bypass.for_host(target.host))

    async def tunnel(self, sock: socket.socket, target: Target) -> None:
        """Ask for a tunnel on `sock`, a connection to this proxy. What follows its answer is left unread."""
        login = f"Proxy-Authorization: {self.authorization}\r\n" if self.authorization else ""
        try:
            sock.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n".encode())
            async with asyncio.timeout(2 * CONNECT_SECONDS):
                head = await peek(sock, head_of) or b""
        except OSError as error:
            raise Unreachable(f"the upstream proxy did not answer: {error.strerror or 'timed out'}") from None
        status = re.match(rb"HTTP/1\.\d (\d{3})", head)
        if status is None or not status[1].startswith(b"2"):
            raise Unreachable(f"the upstream proxy answered {status[1].decode() if status else 'nothing valid'}")
        sock.recv(len(head))
