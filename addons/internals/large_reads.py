"""Reading all that a socket has delivered at once, where mitmproxy would take it in pieces of 64 KiB."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable

# What asyncio takes from a socket in one go.
_READ_BYTES = 256 << 10


class LargeReads:
    """A stand-in for a connection's reader, which passes a download through the layers in a quarter of the steps."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        # asyncio stops watching a socket while more than twice this limit is unread, which costs two system calls.
        vars(reader)["_limit"] = _READ_BYTES // 2

    def read(self, _at_most: int) -> Awaitable[bytes]:
        return self._reader.read(_READ_BYTES)
