"""Loading a large policy file: from its cache, or else by way of the process that packs it."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from ...policy.model import Policy, Source
from ...policy.network.host_table import HostTable
from ...policy.network.packed_rules import PackedRules
from ...system.os_errors import ignoring
from .. import files
from ..daemon import info as daemon_info
from ..toml_cache import NO_CACHE
from ..toml_reader import FileError
from . import list_layout, list_packing, list_tables
from .list_cache import Checked, ListCache
from .list_packing import Packed
from .parse import policy_of


def load(path: str, source: Source) -> Policy:
    """For a program that runs briefly, and may never need the table."""
    cache = ListCache(path, source)
    if checked := cache.current():
        return _policy(checked, path, source, partial(_table, cache.file, source, checked.table))
    return policy(_pack(cache.file, source), path, source)


def load_whole(path: str, source: Source) -> Policy:
    """For a program that serves. The policy never goes back to the disk."""
    cache = ListCache(path, source)
    known = list_packing.cached(cache)
    return policy(known if known and known.checked == cache.current() else _pack(cache.file, source), path, source)


def check(path: str, source: Source) -> Checked:
    cache = ListCache(path, source)
    return cache.current() or _pack(cache.file, source, with_table=False).checked


def policy(packed: Packed, file: str, source: Source) -> Policy:
    """Raises the policy's mistake, if it has one."""

    def table() -> HostTable:
        assert packed.table is not None
        return packed.table

    return _policy(packed.checked, file, source, table)


def command_rules_meanwhile(path: str, source: Source) -> Policy:
    """For the guard, when a file has changed and is not packed yet.

    While a daemon serves, no one waits for a list. So the guard takes the file's command rules as they are now, and
    learns of a mistake among its hosts when the daemon does. With no daemon, it waits for the whole check.
    """
    cache = ListCache(path, source)
    if daemon_info.is_running():
        with suppress(FileError), ignoring(*NO_CACHE):
            text = files.read_text(path)
            if bulk := list_layout.find_bulk(text, list_layout.MARGIN):
                others = [text[start:end] for start, end in list_layout.other_tables(text, bulk)]
                found = policy_of(list_layout.read_frame(text, bulk, others, path).table, source)
                _have_packed(cache, source)
                return found._replace(network=(), filesystem=())
    return check(path, source).without_network(path, source, commands_only=True)


def _policy(checked: Checked, file: str, source: Source, table: Callable[[], HostTable]) -> Policy:
    found = checked.without_network(file, source)
    return found._replace(network=PackedRules(table, *list_packing.ordinary_rules(checked)))


# A program that calls `sbx.check_host` again and again reads the table once.
@lru_cache(maxsize=4)
def _table(path: str, source: Source, digest: str) -> HostTable:
    if (table := list_tables.load(ListCache(path, source).table_file, digest)) is not None:
        return table
    checked, table = _pack(path, source)
    if table is None or checked.table != digest:
        raise FileError(path, 0, "changed while it was being read", "run the command again")
    return table


def _pack(path: str, source: Source, *, with_table: bool = True) -> Packed:
    from . import list_process

    return list_process.run(list_process.Job(path, source), with_table=with_table)


def _have_packed(cache: ListCache, source: Source) -> None:
    """The daemon will not do it if it has the list in memory already, and only the cache was deleted."""
    descriptor = os.open(files.make_private(cache.folder), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    finally:
        os.close(descriptor)
    from . import list_process

    list_process.begin(list_process.Job(cache.file, source))
