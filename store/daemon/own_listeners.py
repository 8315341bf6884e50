"""Telling whether an address is one of the daemon's own listeners, which no rule opens."""

from __future__ import annotations

import errno
import socket
from collections.abc import Iterable
from ipaddress import ip_address

from ...policy.network.addresses import Address, carried
from ...policy.network.hosts import parse_target

# What `bind` says of another machine's address, a family that is switched off, or a link-local one with no zone.
_NOT_OURS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.EINVAL, errno.ENODEV)


class OwnListeners:
    """The addresses and ports that the daemon listens on."""

    def __init__(self, listeners: Iterable[str] = ()) -> None:
        self._by_port: dict[int, list[Address]] = {}
        for host, port in map(parse_target, listeners):
            self._by_port.setdefault(port, []).append(ip_address(host))

    def include(self, address: Address, port: int) -> bool:
        return port in self._by_port and any(
            inner == bound or inner.is_unspecified or (bound.is_unspecified and is_local(inner))
            for bound in self._by_port[port]
            for inner in carried(address)
        )


def is_local(address: Address) -> bool:
    """Whether an address is this machine's, which is so if it can be bound. Raises if that cannot be told."""
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(address), 0))
    except OSError as error:
        if error.errno in _NOT_OURS:
            return False
        raise
    return True
