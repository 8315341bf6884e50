"""Cutting the text of a large policy at its `[[network]]` lines, so that it need not be parsed all at once.

The *bulk* is the long run of tables in the middle of the file. The *frame* is the file with the bulk taken out: it is
small, and it is where commands add their rules, so a change to it is read again without the bulk.

Nothing here reads TOML. Each part goes to the one parser, and a cut that fell inside a string leaves a part that does
not parse. The caller then reads the file whole, so a cut can cost time but never change a policy's meaning.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..toml_reader import FileError, Table, read_toml

# This much of each end of a file is left to the frame.
MARGIN = 16 << 10
_PART = 1 << 20
_FEW_BRACKETS = 2000

_NETWORK = r"""\[[ \t]*(?:network|"network"|'network')[ \t]*\]\]"""
# Each of these begins with the line break before its header.
_NETWORK_HEADER = re.compile(rf"\n[ \t]*\[{_NETWORK}")
_OTHER_HEADER = re.compile(rf"\n[ \t]*\[(?!{_NETWORK})")
_ANY_HEADER = re.compile(r"\n[ \t]*\[")


class Bulk(NamedTuple):
    """Where the bulk lies in a text. It starts with a `[[network]]` line, and ends with no blank space."""

    start: int
    end: int


class Frame(NamedTuple):
    """A policy without its bulk. `position` is where the bulk's rules go among the network rules that are left."""

    table: Table
    position: int


def find_bulk(text: str, margin: int) -> Bulk | None:
    """The least run of tables that leaves no more than `margin` on each side, as far as network rules are concerned."""
    start = 0 if _NETWORK_HEADER.match("\n" + text[:100]) else None
    for header in _NETWORK_HEADER.finditer(text, 0, margin):
        start = header.start() + 1
    if start is None:
        if not (first := _search(_NETWORK_HEADER, text, 0, len(text))):
            return None
        start = first.start() + 1
    after = _ANY_HEADER.search(text, max(start, len(text) - margin))
    end = after.start() if after else len(text)
    while text[end - 1] in " \t\n":
        end -= 1
    return Bulk(start, end)


def other_tables(text: str, bulk: Bulk) -> list[tuple[int, int]]:
    """The start and the end of each run of tables in the bulk that are not network rules."""
    runs, place = [], bulk.start
    while found := _search(_OTHER_HEADER, text, place, bulk.end):
        following = _search(_NETWORK_HEADER, text, found.start(), bulk.end)
        place = following.start() if following else bulk.end
        runs.append((found.start(), place))
    return runs


def network_parts(text: str, bulk: Bulk, others: list[tuple[int, int]], file: str) -> Iterator[Table]:
    """The bulk's network rules, parsed about a megabyte at a time, which bounds the parser's memory."""
    place = bulk.start
    for end, next_start in (*others, (bulk.end, bulk.end)):
        while place < end:
            found = _search(_NETWORK_HEADER, text, min(place + _PART, end), end)
            cut = found.start() if found else end
            part = read_toml(text[place:cut], file)
            part.only("network")
            yield from part.tables("network")
            place = cut
        place = next_start


def _search(header: re.Pattern[str], text: str, start: int, end: int) -> re.Match[str] | None:
    """As `header.search`. One long rule has few brackets, and to go from one to the next is many times quicker."""
    for _ in range(_FEW_BRACKETS):
        if (bracket := text.find("[", start, end)) < 0:
            return None
        if found := header.match(text, max(text.rfind("\n", start, bracket), start), end):
            return found
        start = bracket + 1
    return header.search(text, start, end)


def read_frame(text: str, bulk: Bulk, others: list[str], file: str) -> Frame:
    """Parse all but the bulk's network rules, for which one table stands. `others` are the bulk's other tables."""
    if any("network" in read_toml(other, file) for other in others):
        raise FileError(file, 0, "cannot be read in parts")
    # If the stand-in comes through unchanged, the bulk lies in no string, and no key after it belongs to its last rule.
    mark = os.urandom(8).hex()
    head, tail = text[: bulk.start], text[bulk.end :]
    table = read_toml("".join([head, *others, f"\n[[network]]\n{mark} = true", tail]), file)
    rules = [rule.values for rule in table.tables("network")]
    on_own_lines = head[-1:] in ("", "\n") and tail.lstrip(" \t")[:1] in ("", "\n")
    if {mark: True} not in rules or not on_own_lines:
        raise FileError(file, 0, "cannot be read in parts")
    position = rules.index({mark: True})
    del table.values["network"][position]
    return Frame(table, position)
