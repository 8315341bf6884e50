"""Reading and keeping packed tables. A table is named by its digest, and one that does not have it is never used."""

from __future__ import annotations

import hashlib
import mmap
import os
from io import BufferedIOBase
from weakref import WeakValueDictionary

from ...policy.network.host_table import Buffer, HostTable
from ...system.os_errors import ignoring
from .. import files
from ..toml_cache import NO_CACHE

_MAX_TABLE_BYTES = 1 << 30

# A small edit leaves the table as it was, so the old policy and the new share one copy.
_in_use: WeakValueDictionary[str, HostTable] = WeakValueDictionary()


def digest_of(data: Buffer) -> str:
    return hashlib.sha256(data).hexdigest()


def in_use(digest: str) -> HostTable | None:
    return _in_use.get(digest)


def read(stream: BufferedIOBase, size: int, digest: str) -> HostTable | None:
    """The table of this size and digest that a stream holds, if it does."""
    if not 0 < size <= _MAX_TABLE_BYTES:
        return None
    # A mapped file could be altered after it was checked. Memory that is mapped by itself, unlike the heap, goes back
    # to the system when the table is dropped.
    data = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if stream.readinto(data) != size or digest_of(data) != digest:
        return None
    table = _in_use[digest] = HostTable(data)
    return table


def load(path: str, digest: str) -> HostTable | None:
    """None if the file is missing, damaged or of other rules."""
    if (table := in_use(digest)) is not None:
        return table
    with ignoring(*NO_CACHE), open(path, "rb") as file:
        return read(file, os.fstat(file.fileno()).st_size, digest)
    return None


def save(path: str, table: HostTable) -> None:
    # A table that was not packed just now was read from its file.
    if isinstance(table.data, bytes):
        with ignoring(*NO_CACHE):
            files.write_atomic(path, table.data)
