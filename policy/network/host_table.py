"""Network rules packed into one block of bytes, which is searched where it lies.

A million hosts as Python objects take hundreds of megabytes, and seconds of the garbage collector's time. Packed, they
take their own text and about seven bytes each. A table has these parts, in this order:

| Part | Holds |
|---|---|
| Summary | Its length in four bytes, and then `_Summary` as JSON |
| Rule starts | For each rule, where its line begins in the text; and last, where the text ends |
| Slot starts | A hash table: for each slot, the number of its first entry; and last, the number of entries |
| Places | For each entry, where its pattern begins in the text |
| Tags | For each entry, one more byte of its hash, so that most misses never touch the text |
| Text | For each rule a line that starts with `#`, and then a line for each of its patterns |

The same rules always give the same bytes, so an organisation can sign a table's digest.
"""

from __future__ import annotations

import json
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv6Address
from itertools import accumulate, islice
from mmap import mmap
from typing import NamedTuple, overload
from zlib import crc32

from ..errors import SbxError
from ..model import NetworkRule
from .addresses import Address
from .hosts import split_port
from .index import literal_parts
from .patterns import HostPattern, parse_pattern

Buffer = bytes | mmap
Entry = tuple[HostPattern, NetworkRule]

# A rule with more patterns than this leaves them in the table, where they are read when they are asked for.
_LONG_RULE = 64
# With more odd wildcards than this under one domain, such as `node1-*.a.test`, they are filed more finely.
_CROWD = 16
_READ_BYTES = 1 << 20

_RULE_ID = re.compile(rb"\n#([^\t]*)")
# A name, `*.domain` or `**.domain`. The first is for a host that is known to be no address, and the second a quick test
# of a whole pattern.
_PLAIN = re.compile(r"(?:\*\*?\.)?([^*?\[]+)")
_PLAIN_NAME = re.compile(r"(?:\*\*?\.)?([a-z0-9_.-]*[a-z])(?::[0-9]+)?")


class _Summary(NamedTuple):
    """What is known of a table without searching it."""

    rules: int
    slots: int
    entries: int
    # The number of patterns in the rules on whole hosts, for each decision.
    host_counts: dict[str, int]
    deny_rules: int
    # The positions of the HTTP rules.
    http_rules: list[int]
    # Each long rule's position and number of patterns.
    long_rules: list[tuple[int, int]]
    # The fewest labels of a domain that a wildcard is filed under: 0 for `**` or `ads.*`, and None with no wildcard.
    shortest_domain: int | None
    # For each crowded domain, the lengths of its wildcards' literal starts and ends.
    crowds: dict[str, list[tuple[int, int]]]
    # Each IP version and number of host bits that some range has.
    range_sizes: list[tuple[int, int]]


class HostTable:
    """Network rules in packed form. A rule is known by its position, and a pattern by its place in the text."""

    def __init__(self, data: Buffer) -> None:
        self.data = data
        start = 4 + int.from_bytes(data[:4], "little")
        self.summary = summary = _Summary(*json.loads(data[4:start]))
        numbers = []
        for count in (summary.rules + 1, summary.slots + 1, summary.entries):
            numbers.append(memoryview(data)[start : start + 4 * count].cast("I"))
            start += 4 * count
        self._rule_starts, self._slot_starts, self._places = numbers
        self._tags, self._text = start, start + summary.entries
        self._slot_count, self._shortest_domain = summary.slots, summary.shortest_domain
        self._long_counts = dict(summary.long_rules)
        self._long_rules: dict[int, NetworkRule] = {}
        self._crowds = {domain.encode(): lengths for domain, lengths in summary.crowds.items()}

    def __len__(self) -> int:
        return self.summary.rules

    def __iter__(self) -> Iterator[NetworkRule]:
        return map(self.rule, range(len(self)))

    def rule(self, position: int) -> NetworkRule:
        if position not in self._long_counts:
            return self._read_rule(position)
        return self._long_rules.get(position) or self._long_rules.setdefault(position, self._read_rule(position))

    def _read_rule(self, position: int) -> NetworkRule:
        start, end = self._text + self._rule_starts[position], self._text + self._rule_starts[position + 1]
        resources: Sequence[str]
        if count := self._long_counts.get(position):
            first = self.data.find(b"\n", start) + 1
            line, resources = self.data[start : first - 1].decode(), _StoredPatterns(self.data, first, end, count)
        else:
            line, *patterns = self.data[start : end - 1].decode().split("\n")
            resources = tuple(patterns)
        rule_id, mark, extras = line[1:].split("\t")
        if "\\" in rule_id:
            rule_id = json.loads(f'"{rule_id}"')
        if not extras:
            return NetworkRule(rule_id, "deny" if mark == "d" else "allow", resources)
        name, methods, paths = json.loads(extras)
        return NetworkRule(rule_id, "deny" if mark == "d" else "allow", resources, name, tuple(methods), tuple(paths))

    def position_at(self, place: int) -> int:
        return bisect_right(self._rule_starts, place) - 1

    def pattern_at(self, place: int) -> str:
        start = self._text + place
        return self.data[start : self.data.find(b"\n", start)].decode()

    def entry_at(self, place: int) -> Entry:
        return parse_pattern(self.pattern_at(place)), self.rule(self.position_at(place))

    def entries_covering(self, name: str, places: list[int]) -> list[Entry]:
        """Those of these entries that cover a name."""
        found = []
        for place in places:
            text = self.pattern_at(place)
            pattern = HostPattern("name", name) if text == name else parse_pattern(text)
            if text == name or pattern.covers_name(name):
                found.append((pattern, self.rule(self.position_at(place))))
        return found

    def positions_with_id(self, rule_id: str) -> Iterator[int]:
        wanted, found = f"#{_escaped(rule_id)}\t".encode(), self._text - 1
        while (found := self.data.find(wanted, found + 1)) >= 0:
            position = self.position_at(found - self._text)
            if self._text + self._rule_starts[position] == found:
                yield position

    def has_any_id(self, rule_ids: Iterable[str]) -> bool:
        """For many ids at once, which one pass over the rules answers sooner than a search for each."""
        wanted = {_escaped(rule_id).encode() for rule_id in rule_ids}
        parts = _parts(self.data, self._text, len(self.data))
        return bool(wanted) and any(not wanted.isdisjoint(_RULE_ID.findall(b"\n" + part)) for part in parts)

    def near_name(self, name: str) -> list[int]:
        """The places of all patterns that cover a name, and maybe of some that do not."""
        whole = domain = name.encode("utf-8", "replace")
        keys = [whole]
        if self._shortest_domain is not None:
            for _ in range(self._shortest_domain, name.count(".") + 1):
                keys.append(domain := domain.partition(b".")[2])
                if domain in self._crowds:
                    keys += self._finer_keys(whole, domain)
        return self._filed_under(keys)

    def _finer_keys(self, name: bytes, domain: bytes) -> list[bytes]:
        return [b"%b*%b" % (name[:start], name[len(name) - end :]) for start, end in self._crowds[domain]]

    def near_addresses(self, addresses: Iterable[Address]) -> list[int]:
        """The places of all addresses and ranges that cover one of these, and maybe of other patterns."""
        return self._filed_under(
            [
                _range_key(version, host_bits, int(address))
                for address in addresses
                for version, host_bits in self.summary.range_sizes
                if version == address.version
            ]
        )

    def near_pattern(self, pattern: str) -> list[int]:
        """The places of all patterns that differ from this one by their port at most, and maybe of others."""
        try:
            filing = _filing(pattern)
        except (SbxError, ValueError):
            # It is not a pattern in normal form, as all in the table are.
            return []
        return self._filed_under([filing.key, filing.finer_key])

    def _filed_under(self, keys: list[bytes]) -> list[int]:
        data, starts, tags, slots = self.data, self._slot_starts, self._tags, self._slot_count
        places = []
        for key in keys:
            code = crc32(key)
            entry, end = starts[code % slots], starts[code % slots + 1]
            while entry < end:
                if data[tags + entry] == code >> 24:
                    places.append(self._places[entry])
                entry += 1
        return sorted(set(places)) if len(places) > 1 else places


class _StoredPatterns(Sequence[str]):
    """The patterns of a long rule, as they lie in a table. They compare equal to the tuple that they stand for."""

    def __init__(self, data: Buffer, start: int, end: int, count: int) -> None:
        self._data, self._start, self._end, self._count = data, start, end, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        for part in _parts(self._data, self._start, self._end):
            yield from part.decode().splitlines()

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[str, ...]: ...

    def __getitem__(self, index: int | slice) -> str | tuple[str, ...]:
        wanted = range(self._count)[index]
        if isinstance(wanted, int):
            return next(islice(self, wanted, None))
        return tuple(islice(self, wanted.start, wanted.stop, wanted.step)) if wanted.step > 0 else tuple(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | _StoredPatterns) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))


def _parts(data: Buffer, start: int, end: int) -> Iterator[bytes]:
    """Whole lines, about a megabyte at a time."""
    while start < end:
        cut = data.find(b"\n", min(start + _READ_BYTES, end - 1)) + 1
        yield data[start:cut]
        start = cut


class _Filing(NamedTuple):
    """Where a pattern belongs. A name or a wildcard is filed under the whole, literal labels that it ends in."""

    key: bytes
    # For an odd wildcard, which is any but `*.domain` and `**.domain`: its literal start and end, with a `*` between.
    finer_key: bytes = b""
    range_size: tuple[int, int] | None = None


def _filing(pattern: str) -> _Filing:
    host = split_port(pattern)[0]
    if ":" in host or "/" in host or host.rpartition(".")[2].isdigit():
        address, _, prefix = host.strip("[]").partition("/")
        if ":" in address:
            version, bits, number = 6, 128, int(IPv6Address(address))
        else:
            version, bits, number = 4, 32, int.from_bytes(bytes(map(int, address.split("."))))
        host_bits = bits - int(prefix or bits)
        return _Filing(_range_key(version, host_bits, number), range_size=(version, host_bits))
    if plain := _PLAIN.fullmatch(host):
        return _Filing(plain[1].encode())
    start, end = literal_parts(host)
    return _Filing(end.partition(".")[2].encode(), f"{start}*{end}".encode())


def _range_key(version: int, host_bits: int, address: int) -> bytes:
    return b"%d/%d/%x" % (version, host_bits, address >> host_bits)


def _escaped(rule_id: str) -> str:
    return rule_id if rule_id.isascii() and rule_id.isalnum() else json.dumps(rule_id)[1:-1]


def pack(rules: Iterable[NetworkRule]) -> bytes:
    """The table of these rules, whose patterns are in normal form."""
    packer = _Packer()
    for rule in rules:
        packer.add(rule)
    return packer.finish()


class _Packer:
    """A table that is being made. It keeps no rule, so that they may come from a file that is read in parts."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._rule_starts = array("I")
        # The hash and the place of each pattern, but for the odd wildcards, which wait until their crowds are known.
        self._codes, self._places = array("I"), array("I")
        self._odd: dict[bytes, list[tuple[bytes, int]]] = {}
        self._host_counts = {"allow": 0, "deny": 0}
        self._deny_rules = 0
        self._http_rules: list[int] = []
        self._long_rules: list[tuple[int, int]] = []
        self._range_sizes: set[tuple[int, int]] = set()
        self._domain_lengths: set[int] = set()

    def add(self, rule: NetworkRule) -> None:
        position, count = len(self._rule_starts), len(rule.resources)
        self._rule_starts.append(len(self._text))
        self._deny_rules += rule.decision == "deny"
        if rule.methods:
            self._http_rules.append(position)
        else:
            self._host_counts[rule.decision] += count
        if count > _LONG_RULE:
            self._long_rules.append((position, count))
        extras = json.dumps([rule.name, rule.methods, rule.paths]) if rule.name or rule.methods else ""
        self._text += f"#{_escaped(rule.id)}\t{rule.decision[0]}\t{extras}\n".encode()
        for pattern in rule.resources:
            self._file(pattern, len(self._text))
            self._text += f"{pattern}\n".encode()

    def _file(self, pattern: str, place: int) -> None:
        if plain := _PLAIN_NAME.fullmatch(pattern):
            key = plain[1].encode()
        else:
            key, finer_key, range_size = _filing(pattern)
            if finer_key:
                self._odd.setdefault(key, []).append((finer_key, place))
                return
            if range_size:
                self._range_sizes.add(range_size)
        if pattern[0] == "*":
            self._domain_lengths.add(key.count(b".") + 1)
        self._codes.append(crc32(key))
        self._places.append(place)

    def _file_odd_wildcards(self) -> dict[str, list[tuple[int, int]]]:
        crowds = {}
        for domain, wildcards in self._odd.items():
            self._domain_lengths.add(domain.count(b".") + 1 if domain else 0)
            crowded = len(wildcards) > _CROWD
            self._codes.extend(crc32(finer_key if crowded else domain) for finer_key, _ in wildcards)
            self._places.extend(place for _, place in wildcards)
            if crowded:
                parts = (finer_key.split(b"*") for finer_key, _ in wildcards)
                crowds[domain.decode()] = sorted({(len(start), len(end)) for start, end in parts})
        return crowds

    def finish(self) -> bytes:
        crowds = self._file_odd_wildcards()
        codes, slot_count = self._codes, len(self._codes) | 1
        summary = _Summary(
            len(self._rule_starts),
            slot_count,
            len(codes),
            self._host_counts,
            self._deny_rules,
            self._http_rules,
            self._long_rules,
            min(self._domain_lengths, default=None),
            crowds,
            sorted(self._range_sizes),
        )
        slots = [code % slot_count for code in codes]
        order = sorted(range(len(codes)), key=slots.__getitem__)
        sizes = [0] * slot_count
        for slot in slots:
            sizes[slot] += 1
        about = json.dumps(summary).encode()
        about += b" " * (-len(about) % 4)
        return b"".join(
            [
                len(about).to_bytes(4, "little"),
                about,
                self._rule_starts + array("I", [len(self._text)]),
                array("I", accumulate(sizes, initial=0)),
                array("I", map(self._places.__getitem__, order)),
                bytes(codes[entry] >> 24 for entry in order),
                self._text,
            ]
        )
