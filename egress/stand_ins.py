"""Addresses that the resolver makes up for a name, so that a client connects and the daemon can take it from there.

A client that ignores the proxy variables does nothing without an address. A stand-in leads only to the transparent
listener, where the connection is judged under the name.
"""

from __future__ import annotations

import zlib
from ipaddress import IPv4Network

from ..policy.network.addresses import Address
from .dns_history import DnsHistory

# Link-local, as the host's address is, and clear of those that clouds use. It holds more than a `DnsHistory` can.
STAND_INS = IPv4Network("169.254.64.0/18")


def stand_in_for(history: DnsHistory, sandbox: str, name: str) -> Address:
    """An address that this sandbox knows for no other name. It is the same each time, unless two names collide."""
    first, size = zlib.crc32(name.encode()), STAND_INS.num_addresses
    candidates = (STAND_INS[(first + step) % size] for step in range(size))
    return next(address for address in candidates if history.names(sandbox, address) in ([], [name]))
