"""Plain lists, in the syntax of our own patterns, and hosts files."""

from __future__ import annotations

import re

from ...policy.network.patterns import SINK_ADDRESSES, normal_form
from .. import advice, typed_lists
from .reading import Reading, each_line

# The usual line of a long list, which is spared the slower reading of all that people may type.
_USUAL = re.compile(r"(?P<sink>(?:0\.0\.0\.0|127\.0\.0\.1)[ \t]+)?(?P<name>(?:[a-z0-9_-]+\.)+(?!local)[a-z]+)")
_HOSTS_LINE = r"(?m)^[ \t]*(0|[\d.]{7,15}|[\da-fA-F]*:[\da-fA-F:]+(%\w+)?)[ \t]+[A-Za-z\d][\w.-]*[A-Za-z]"


def is_hosts_file(text: str) -> bool:
    return re.search(_HOSTS_LINE, text) is not None


def read_plain(text: str, reading: Reading) -> None:
    each_line(text, reading.file, lambda line: _read_entries(line, reading))
    if shallow := advice.one_label_wildcards(list(reading.patterns)):
        reading.note(shallow)


def read_hosts(text: str, reading: Reading) -> None:
    """A hosts file blocks the names that it sends nowhere, and is a list to allow of those that it sends somewhere."""

    def read_line(line: str) -> None:
        if reading.side == "deny" and (usual := _USUAL.fullmatch(line)) and usual["sink"]:
            reading.add(normal_form(usual["name"]))
            return
        address, *names = line.partition("#")[0].split() or [""]
        if not names or not typed_lists.is_address(address):
            _read_entries(line, reading)
            return
        side = "deny" if address in SINK_ADDRESSES else "allow"
        for name in names:
            reading.has_two_sides |= side != reading.side and not typed_lists.is_own_name(name.lower())
            if typed_lists.is_own_name(name.lower()):
                reading.leave_out("the names of the machine itself, such as localhost")
            elif side == reading.side:
                _read_entries(name, reading)
            elif side == "allow":
                reading.leave_out("the names that the file sends to a real address")
            else:
                reading.leave_out("the names that the file blocks")

    each_line(text, reading.file, read_line)


def _read_entries(line: str, reading: Reading) -> None:
    if (usual := _USUAL.fullmatch(line)) and not usual["sink"]:
        reading.add(normal_form(line))
        return
    found = typed_lists.hosts([line], blocklist=reading.side == "deny")
    for pattern in found.patterns:
        reading.add(pattern)
        if typed_lists.is_bare_word(pattern):
            reading.note(f'"{pattern}" has no dot, and is taken for a host even if it is a heading')
    for text in found.notes:
        reading.note(text)
