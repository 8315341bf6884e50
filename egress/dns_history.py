"""What our resolver told each sandbox, which is how a raw connection to an address is traced back to a name."""

from __future__ import annotations

import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from ipaddress import IPv4Address

from ..policy.network.addresses import Address

# Inside a sandbox 127.0.0.1 is the sandbox itself, so a name for the host's loopback resolves to this address.
HOST_ADDRESS = IPv4Address("169.254.1.2")

REMEMBERED_SECONDS = 3600
MAX_ADDRESSES = 10_000
MAX_NAMES = 32


class DnsHistory:
    """The names that each sandbox looked up lately, by the address that it was given."""

    def __init__(self) -> None:
        self._given: defaultdict[str, OrderedDict[Address, dict[str, float]]] = defaultdict(OrderedDict)

    def remember(self, sandbox: str, name: str, addresses: Iterable[Address]) -> None:
        given = self._given[sandbox]
        for address in addresses:
            names = given.pop(address, {})
            names.pop(name, None)
            given[address] = dict([(name, time.monotonic()), *names.items()][:MAX_NAMES])
        while len(given) > MAX_ADDRESSES:
            given.popitem(last=False)

    def names(self, sandbox: str, address: Address) -> list[str]:
        """The names that gave this address, latest first."""
        oldest = time.monotonic() - REMEMBERED_SECONDS
        return [name for name, moment in self._given[sandbox].get(address, {}).items() if moment > oldest]

    def forget(self, sandbox: str) -> None:
        self._given.pop(sandbox, None)
