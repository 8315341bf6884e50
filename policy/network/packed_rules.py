"""The network rules of a large policy: a packed table, with the ordinary rules that stand before and after it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from ..model import NetworkRule
from .addresses import LOOPBACK, Address, carried
from .host_table import Entry, HostTable
from .hosts import LOCALHOST, as_address
from .index import HostIndex
from .patterns import parse_pattern


class PackedRules(Collection[NetworkRule]):
    """A large policy's network rules, in the order of its file. They compare equal to the tuple that they stand for.

    `load` is called when the table is first needed, which for many commands is never. Going through all the rules
    takes seconds, so use `rule_search` to find some. With `denies_only`, the allows are left out.
    """

    def __init__(
        self,
        load: Callable[[], HostTable],
        before: Sequence[NetworkRule] = (),
        after: Sequence[NetworkRule] = (),
        *,
        denies_only: bool = False,
    ) -> None:
        self._load, self.before, self.after, self.denies_only = load, before, after, denies_only

    @cached_property
    def table(self) -> HostTable:
        return self._load()

    def keeps(self, rule: NetworkRule) -> bool:
        return not self.denies_only or rule.decision == "deny"

    def without_allows(self) -> PackedRules:
        table = self.table
        return PackedRules(lambda: table, self.before, self.after, denies_only=True)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        packed = self.table.summary.deny_rules if self.denies_only else len(self.table)
        return packed + sum(map(self.keeps, (*self.before, *self.after)))

    def __iter__(self) -> Iterator[NetworkRule]:
        return filter(self.keeps, chain(self.before, self.table, self.after))

    def __contains__(self, wanted: object) -> bool:
        return any(rule == wanted for rule in self)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, tuple | PackedRules) and tuple(self) == tuple(other))

    def __hash__(self) -> int:
        return hash(tuple(self))


class PackedIndex:
    """The index of a `PackedRules`. It finds what a `HostIndex` of the same rules would, in the same order.

    The table only narrows the search to a few candidates. Where their order matters, a `HostIndex` of them gives it.
    """

    def __init__(self, rules: PackedRules) -> None:
        self._table, self._denies_only = rules.table, rules.denies_only
        ordinary = [rule for rule in (*rules.before, *rules.after) if rules.keeps(rule)]
        entries = [(parse_pattern(resource), rule) for rule in ordinary for resource in rule.resources]
        self._ordinary = HostIndex(entries) if entries else None
        self._after = set(map(id, rules.after))

    def for_host(self, host: str) -> Iterable[Entry]:
        address = as_address(host)
        ordinary = self._ordinary.for_host(host) if self._ordinary else ()
        if address is None and host != LOCALHOST:
            return self._for_name(host, places, ordinary) if (places := self._table.near_name(host)) else ordinary
        places = self._near(LOOPBACK if address is None else (address, *carried(address)))
        return self._merged(self._entries(places), ordinary).for_host(host) if places else ordinary

    def for_address(self, address: Address) -> Iterable[Entry]:
        places = self._near((address, *carried(address)))
        ordinary = self._ordinary.for_address(address) if self._ordinary else ()
        return self._merged(self._entries(places), ordinary).for_address(address) if places else ordinary

    def _for_name(self, name: str, places: list[int], ordinary: Iterable[Entry]) -> Iterable[Entry]:
        found, others = self._kept(self._table.entries_covering(name, places)), list(ordinary)
        return self._merged(found, others).for_host(name) if len(found) + len(others) > 1 else found or others

    def _near(self, addresses: Iterable[Address]) -> list[int]:
        """Besides the ranges, an address may be covered by `localhost` and by `**`."""
        return sorted({*self._table.near_addresses(addresses), *self._for_any_address})

    @cached_property
    def _for_any_address(self) -> list[int]:
        near = self._table.near_pattern(LOCALHOST) + self._table.near_pattern("**")
        return [place for place in near if parse_pattern(self._table.pattern_at(place)).host in (LOCALHOST, "**")]

    def _entries(self, places: list[int]) -> list[Entry]:
        return self._kept(list(map(self._table.entry_at, places)))

    def _kept(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry[1].decision == "deny"] if self._denies_only else entries

    def _merged(self, packed: Iterable[Entry], ordinary: Iterable[Entry]) -> HostIndex[NetworkRule]:
        # An address finds one entry twice if it carries two others.
        once = {id(entry): entry for entry in ordinary}.values()
        before = [entry for entry in once if id(entry[1]) not in self._after]
        return HostIndex([*before, *packed, *(entry for entry in once if id(entry[1]) in self._after)])
