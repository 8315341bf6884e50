"""A short list of host patterns, such as the hosts of one secret."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from .hosts import Target, as_address
from .index import HostIndex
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


def is_listed(patterns: tuple[str, ...], target: Target) -> bool:
    """Match as a network rule does, so that `localhost` is no way round a guard on 127.0.0.1."""
    return bool(patterns) and any(one.port in (None, target.port) for one, _ in _index(patterns).for_host(target.host))


@lru_cache(maxsize=256)
def _index(patterns: tuple[str, ...]) -> HostIndex[None]:
    return HostIndex((parse_pattern(pattern), None) for pattern in patterns)
