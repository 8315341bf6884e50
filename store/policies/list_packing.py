"""Checking a large policy and packing its network rules. It takes seconds, so the daemon has another process do it."""

from __future__ import annotations

import errno
import json
import os
import shutil
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from typing import NamedTuple

from ...policy.model import NetworkRule, Policy, Source
from ...policy.network.host_table import HostTable, pack
from ...system.os_errors import ignoring
from .. import files
from ..toml_cache import NO_CACHE
from ..toml_reader import FileError, Table, read_toml
from . import list_cache, list_layout, list_tables
from .list_cache import Checked, ListCache
from .list_layout import Bulk
from .parse import network_rules, policy_of

_ANCHOR_CHARACTERS = 1024
_CHANGING_SECONDS = 30
# Some file systems keep times in whole seconds, or in pairs of them.
_COARSE_TICK_SECONDS = 2


class Packed(NamedTuple):
    """A checked policy with its table, which is None if the policy has a mistake."""

    checked: Checked
    table: HostTable | None = None


class _KnownBulk(NamedTuple):
    """How to know a bulk again in an edited text. Rules without an id take one from the policy's `name`."""

    anchor: str
    length: int
    digest: str
    name: str
    others: list[str]


def ordinary_rules(checked: Checked) -> tuple[list[NetworkRule], list[NetworkRule]]:
    """The network rules that stand before the table, and those after it."""
    before, after = (
        [NetworkRule._make(tuple(value) if isinstance(value, list) else value for value in rule) for rule in rules]
        for rules in json.loads(checked.details)[:2]
    )
    return before, after


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Hold a cache folder's lock, so that one process packs a list and the others wait for its result."""
    with ExitStack() as stack:
        with ignoring(*NO_CACHE):
            stack.enter_context(files.locked(folder))
        yield


def pack_file(cache: ListCache, source: Source, known: Packed | None = None) -> Packed:
    """Bring the cache up to date with its file. The caller holds its lock, and may know what the file should hold."""
    try:
        text, stamp = _read_at_rest(cache.file)
    except FileError as error:
        return Packed(Checked("", (0, error.cause, error.remedy)))
    packed = pack_text(text, cache.file, source, known or cached(cache))
    if packed.table is not None:
        list_tables.save(cache.table_file, packed.table)
    cache.write(packed.checked, stamp)
    with ignoring(*NO_CACHE):
        _remove_orphans(cache)
    return packed


def cached(cache: ListCache) -> Packed | None:
    """What was last packed for a file, unless it is lost or damaged."""
    if (checked := cache.latest()) is None:
        return None
    table = list_tables.load(cache.table_file, checked.table) if checked.table else None
    return Packed(checked, table) if table is not None or checked.mistake else None


def pack_text(text: str, file: str, source: Source, earlier: Packed | None = None) -> Packed:
    """Check a policy and pack it. What it shares with an `earlier` text of the same file is not read again."""
    digest = _digest(text)
    if earlier and earlier.checked.text == digest:
        return earlier
    with suppress(FileError):
        if packed := (earlier and _with_same_bulk(text, file, source, earlier)) or _in_parts(text, file, source):
            return packed._replace(checked=packed.checked._replace(text=digest))
    # Only the whole text tells a mistake from a bad cut, and gives the mistake's line.
    try:
        table = read_toml(text, file)
        rules = HostTable(pack(policy_of(table, source).network))
    except FileError as error:
        return Packed(Checked(digest, (error.line, error.cause, error.remedy)))
    checked = _checked(table, list_tables.digest_of(rules.data), (), (), None)
    return Packed(checked._replace(text=digest), rules)


def _in_parts(text: str, file: str, source: Source) -> Packed | None:
    # No command edits an organisation's policy, and its bundle signs one table of all its network rules.
    if (bulk := list_layout.find_bulk(text, 0 if source == "org" else list_layout.MARGIN)) is None:
        return None
    runs = list_layout.other_tables(text, bulk)
    others = [text[start:end] for start, end in runs]
    frame, position = list_layout.read_frame(text, bulk, others, file)
    policy, around = policy_of(frame, source), frame.tables("network")
    before, after = _divided(policy, position)
    # The frame's rules are read once more, with the bulk's, since no two of them all may share an id.
    tables = chain(around[:position], list_layout.network_parts(text, bulk, runs, file), around[position:])
    rules = network_rules(tables, policy.name)
    if source == "org":
        table = HostTable(pack(rules))
        return Packed(_checked(frame, list_tables.digest_of(table.data), (), (), None), table)
    table = HostTable(pack(_middle(rules, len(before), len(after))))
    content = text[bulk.start : bulk.end]
    known = _KnownBulk(content[:_ANCHOR_CHARACTERS], len(content), _digest(content), policy.name, others)
    return Packed(_checked(frame, list_tables.digest_of(table.data), before, after, known), table)


def _with_same_bulk(text: str, file: str, source: Source, earlier: Packed) -> Packed | None:
    """The policy, if only its frame has changed."""
    if earlier.table is None or not (fields := json.loads(earlier.checked.details)[2]):
        return None
    known = _KnownBulk(*fields)
    start = text.find(known.anchor)
    bulk = Bulk(start, start + known.length)
    frame_size = len(text) - known.length
    if start < 0 or frame_size >= files.LARGE_BYTES or _digest(text[bulk.start : bulk.end]) != known.digest:
        return None
    with suppress(FileError):
        frame, position = list_layout.read_frame(text, bulk, known.others, file)
        policy = policy_of(frame, source)
        # Two rules may share an id if they say the same, or if one was not given it. Reading all of them decides.
        given_ids = {
            rule.id for rule, table in zip(policy.network, frame.tables("network"), strict=True) if "id" in table
        }
        if policy.name == known.name and not earlier.table.has_any_id(given_ids):
            return Packed(_checked(frame, earlier.checked.table, *_divided(policy, position), known), earlier.table)
    return None


def _divided(policy: Policy, position: int) -> tuple[Sequence[NetworkRule], Sequence[NetworkRule]]:
    rules = tuple(policy.network)
    return rules[:position], rules[position:]


def _middle(rules: Iterable[NetworkRule], first: int, last: int) -> Iterator[NetworkRule]:
    """Go through all the rules, and give all but so many of the first and of the last."""
    held: deque[NetworkRule] = deque()
    for rule in islice(rules, first, None):
        held.append(rule)
        if len(held) > last:
            yield held.popleft()


def _checked(
    frame: Table, table: str, before: Sequence[NetworkRule], after: Sequence[NetworkRule], known: _KnownBulk | None
) -> Checked:
    # TOML has dates and JSON has none. Only a value that is never read, such as a description, can be one.
    outline = json.loads(json.dumps({key: one for key, one in frame.values.items() if key != "network"}, default=str))
    return Checked("", None, outline, table, json.dumps([before, after, known]))


def _digest(text: str) -> str:
    """An edit may add a last line break, which changes nothing."""
    return list_tables.digest_of(text.rstrip("\n").encode())


def _read_at_rest(path: str) -> tuple[str, files.Stamp]:
    """A file's text and its stamp, once no one is writing it and any further write will change the stamp."""
    deadline = time.monotonic() + _CHANGING_SECONDS
    while time.monotonic() < deadline:
        stamp = files.stamp(path)
        is_coarse = stamp is not None and stamp.changed_ns % 10**9 == 0
        if files.settled(stamp) == stamp and not (is_coarse and files.age(stamp) < _COARSE_TICK_SECONDS):
            text = files.read_text(path)
            if files.stamp(path) == stamp:
                return text, stamp
        time.sleep(0.01)
    raise FileError(path, 0, f"is still being written after {_CHANGING_SECONDS} s", "write a copy, and then rename it")


def _remove_orphans(kept: ListCache) -> None:
    """Delete what was kept for policy files that are gone. Each folder names its file in `origin`."""
    files.write_atomic(os.path.join(kept.folder, "origin"), os.fsencode(kept.file))
    for name in os.listdir(list_cache.root()):
        folder = os.path.join(list_cache.root(), name)
        with ignoring(*NO_CACHE, errno.ENOTEMPTY), open(os.path.join(folder, "origin"), "rb") as origin:
            if not os.path.lexists(origin.read()):
                shutil.rmtree(folder)
