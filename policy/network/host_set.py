"""A short list of host patterns, such as the hosts of one secret."""

from __future__ import annotations

from collections.abc import Iterable

from .hosts import Target, as_address
from .patterns import HostPattern, parse_pattern


class HostSet:
    """Stricter than a network rule: a name never stands for an address, not even `localhost`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [parse_pattern(pattern) for pattern in patterns]

    def __contains__(self, target: Target) -> bool:
        return any(pattern.port in (None, target.port) and _covers(pattern, target.host) for pattern in self._patterns)


def _covers(pattern: HostPattern, host: str) -> bool:
    if pattern.kind in ("name", "everything"):
        return pattern.host in (host, "**")
    address = as_address(host)
    if address is None:
        return pattern.kind == "wildcard" and pattern.matches_name(host)
    return pattern.network is not None and address in pattern.network
