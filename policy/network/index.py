"""Finding the patterns that cover a host, in a time that does not grow with their number."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from .addresses import LOOPBACK, Address, carried, classify
from .hosts import LOCALHOST, as_address
from .patterns import HostPattern

T = TypeVar("T")

_FIRST_GLOB = re.compile(r"[*?\[]")
_LITERAL_END = re.compile(r"[^*?\]]*$")


def literal_parts(wildcard: str) -> tuple[str, str]:
    """The text that every name which a wildcard covers begins with, and that which it ends with."""
    return _FIRST_GLOB.split(wildcard, 1)[0], _LITERAL_END.findall(wildcard.removeprefix("**."))[0]


class HostIndex(Generic[T]):
    """Values filed under host patterns. Lookups give the most specific first, and leave ports to the caller."""

    def __init__(self, entries: Iterable[tuple[HostPattern, T]]) -> None:
        self._everything: list[tuple[HostPattern, T]] = []
        self._names: dict[str, list[tuple[HostPattern, T]]] = {}
        # A wildcard is filed under its literal end and then its literal start: `api-*.a.test` under `.a.test`, `api-`.
        self._wildcards: dict[str, dict[str, list[tuple[HostPattern, T]]]] = {}
        # A range is filed under its IP version and number of host bits, and then under its network bits.
        self._ranges: dict[tuple[int, int], dict[int, list[tuple[HostPattern, T]]]] = {}
        for entry in entries:
            self._bucket(entry[0]).append(entry)
        self._ranges = dict(sorted(self._ranges.items()))

    def _bucket(self, pattern: HostPattern) -> list[tuple[HostPattern, T]]:
        if network := pattern.network:
            host_bits = network.max_prefixlen - network.prefixlen
            by_prefix = self._ranges.setdefault((network.version, host_bits), {})
            return by_prefix.setdefault(int(network.network_address) >> host_bits, [])
        if pattern.kind == "name":
            return self._names.setdefault(pattern.host, [])
        if pattern.kind == "everything":
            return self._everything
        start, end = literal_parts(pattern.host)
        return self._wildcards.setdefault(end, {}).setdefault(start, [])

    def for_host(self, host: str) -> Iterator[tuple[HostPattern, T]]:
        """All that covers a host in normal form. `localhost` and the loopback addresses stand for each other."""
        address = as_address(host)
        if address is None:
            yield from self._for_name(host)
            for loopback in LOOPBACK if host == LOCALHOST else ():
                yield from self._for_range(loopback)
        else:
            yield from self.for_address(address)
        yield from self._everything

    def for_address(self, address: Address) -> Iterator[tuple[HostPattern, T]]:
        """The addresses and ranges that cover an address, and `localhost` if it is loopback."""
        yield from self._for_range(address)
        for inner in carried(address):
            if inner != address:
                yield from self._for_range(inner)
            if classify(inner).kind == "loopback":
                yield from self._names.get(LOCALHOST, ())

    def _for_name(self, name: str) -> Iterator[tuple[HostPattern, T]]:
        yield from self._names.get(name, ())
        if not self._wildcards:
            return
        for cut in range(len(name) + 1):
            if by_start := self._wildcards.get(name[cut:]):
                for length in range(cut, -1, -1):
                    yield from (entry for entry in by_start.get(name[:length], ()) if entry[0].matches_name(name))

    def _for_range(self, address: Address) -> Iterator[tuple[HostPattern, T]]:
        for (version, host_bits), by_prefix in self._ranges.items():
            if version == address.version:
                yield from by_prefix.get(int(address) >> host_bits, ())
