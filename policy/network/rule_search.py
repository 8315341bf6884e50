"""Finding some of a policy's network rules without going through all, as a policy may have a million.

A position is a rule's place among the network rules of its file. Results come in that order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..model import NetworkRule
from .addresses import LOOPBACK, Address, carried
from .host_table import HostTable
from .hosts import LOCALHOST
from .packed_rules import PackedRules
from .patterns import HostPattern

Rules = Collection[NetworkRule]


class Found(NamedTuple):
    """A rule, its position, and those of its patterns that the search was for."""

    position: int
    rule: NetworkRule
    patterns: Sequence[str]


def with_id(rules: Rules, rule_id: str) -> list[Found]:
    found = _search(rules, lambda table: _whole(table, table.positions_with_id(rule_id)))
    return [one for one in found if one.rule.id == rule_id]


def http_rules(rules: Rules) -> list[NetworkRule]:
    found = _search(rules, lambda table: _whole(table, table.summary.http_rules))
    return [one.rule for one in found if one.rule.methods]


def naming(rules: Rules, patterns: Collection[str]) -> list[Found]:
    """The rules that have any of these very patterns."""
    wanted = set(patterns)
    return _narrowed(_near(rules, wanted), wanted.__contains__)


def with_ports(rules: Rules, pattern: str) -> list[Found]:
    """The rules that have this pattern with a port added."""
    return _narrowed(_near(rules, [pattern]), lambda other: other.startswith(f"{pattern}:"))


def around(rules: Rules, pattern: HostPattern) -> Iterator[Found]:
    """All patterns that are equal to this one, or cover its host or its domain; and any number of others."""

    def near(table: HostTable) -> Iterator[Found]:
        addresses: Sequence[Address] = LOOPBACK if pattern.host == LOCALHOST else ()
        if pattern.network:
            addresses = (pattern.network.network_address, *carried(pattern.network.network_address))
        places = table.near_name(pattern.host) + table.near_pattern(str(pattern)) + table.near_pattern(LOCALHOST)
        return _at(table, places + table.near_addresses(addresses))

    return _search(rules, near)


def pattern_counts(rules: Rules) -> Counter[tuple[str, str]]:
    """How many patterns there are for each type, `network` or `http`, and each decision."""
    counts: Counter[tuple[str, str]] = Counter()
    for _, rule, patterns in _search(rules, lambda table: _whole(table, table.summary.http_rules)):
        counts["http" if rule.methods else "network", rule.decision] += len(patterns)
    if isinstance(rules, PackedRules):
        for decision, count in rules.table.summary.host_counts.items():
            counts["network", decision] += count if decision == "deny" or not rules.denies_only else 0
    return +counts


def deny_more(rules: Rules, others: Sequence[Rules]) -> bool:
    """Whether `rules` have a deny that none of `others` has, on the very same pattern, methods and paths."""
    for rule in (rule for rule in rules if rule.decision == "deny"):
        patterns = iter(rule.resources)
        # The first few of a long list mostly give the answer.
        while missing := set(islice(patterns, 1000)):
            for _, other, named in [found for some in others for found in naming(some, missing)]:
                if (other.decision, other.methods, other.paths) == ("deny", rule.methods, rule.paths):
                    missing.difference_update(named)
            if missing:
                return True
    return False


def without_allows(rules: Rules) -> Rules:
    if isinstance(rules, PackedRules):
        return rules.without_allows()
    return tuple(rule for rule in rules if rule.decision == "deny")


def _search(rules: Rules, in_table: Callable[[HostTable], Iterable[Found]]) -> Iterator[Found]:
    """Every ordinary rule, and what `in_table` finds among the packed ones."""
    if not isinstance(rules, PackedRules):
        return _ordinary(rules, 0)
    first = len(rules.before)
    found = [
        *_ordinary(rules.before, 0),
        *(one._replace(position=first + one.position) for one in in_table(rules.table)),
        *_ordinary(rules.after, first + len(rules.table)),
    ]
    return (one for one in found if rules.keeps(one.rule))


def _ordinary(rules: Rules, first: int) -> Iterator[Found]:
    return (Found(position, rule, rule.resources) for position, rule in enumerate(rules, first))


def _whole(table: HostTable, positions: Iterable[int]) -> Iterator[Found]:
    return (Found(position, rule := table.rule(position), rule.resources) for position in positions)


def _at(table: HostTable, places: Iterable[int]) -> Iterator[Found]:
    by_position: dict[int, list[str]] = {}
    for place in sorted(set(places)):
        by_position.setdefault(table.position_at(place), []).append(table.pattern_at(place))
    return (Found(position, table.rule(position), patterns) for position, patterns in by_position.items())


def _near(rules: Rules, patterns: Collection[str]) -> Iterator[Found]:
    return _search(rules, lambda table: _at(table, (place for one in patterns for place in table.near_pattern(one))))


def _narrowed(found: Iterable[Found], is_wanted: Callable[[str], bool]) -> list[Found]:
    return [one._replace(patterns=wanted) for one in found if (wanted := list(filter(is_wanted, one.patterns)))]
