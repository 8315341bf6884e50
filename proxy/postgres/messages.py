"""The messages of Postgres's protocol: a byte for the type, four for the length with themselves, and the body."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...policy.text import printable

PROTOCOL = 3 << 16
CANCEL, SSL_REQUEST, GSS_REQUEST = 80877102, 80877103, 80877104
MAX_LOGIN_BYTES = 10_000

# SQLSTATE codes.
REFUSED, CANNOT_CONNECT, BAD_LOGIN, PROTOCOL_VIOLATION = "42501", "08006", "28P01", "08P01"

_HEAD_BYTES = 5


class Fatal(Exception):
    """The end of a connection, with what its client is told."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.message = error("FATAL", code, f"sbx: {text}")


def message(kind: bytes, body: bytes = b"") -> bytes:
    """With no `kind`, a connection's first message."""
    return kind + (len(body) + 4).to_bytes(4) + body


def error(severity: str, code: str, text: str) -> bytes:
    fields = {"S": severity, "V": severity, "C": code, "M": printable(text, 2000)}
    return message(b"E", "".join(f"{name}{value}\0" for name, value in fields.items()).encode() + b"\0")


async def read_message(reader: asyncio.StreamReader, *, is_first: bool = False) -> tuple[bytes, bytes]:
    """One whole message of a login."""
    kind = b"" if is_first else await reader.readexactly(1)
    size = int.from_bytes(await reader.readexactly(4))
    if not 4 <= size <= MAX_LOGIN_BYTES:
        raise Fatal(PROTOCOL_VIOLATION, f"a message of the login is over the limit of {MAX_LOGIN_BYTES} bytes")
    return kind, await reader.readexactly(size - 4)


class Held(NamedTuple):
    """A message of a type that is looked into. `body` is cut short if `size` is more than was to be held."""

    kind: bytes
    body: bytes
    size: int

    @property
    def as_sent(self) -> bytes:
        return self.kind + (self.size + 4).to_bytes(4) + self.body


class Framer:
    """A cutter of one direction's bytes. It holds the start of some types of message, and lets all else stream by.

    `held` has, for each such type, the most bytes to hold. The rest of a message follows as plain bytes, unless
    `drop_rest` is called first.
    """

    def __init__(self, held: Mapping[bytes, int]) -> None:
        self._held = {kind[0]: limit for kind, limit in held.items()}
        self._unread = bytearray()
        self._rest, self._drops_rest = 0, False

    @property
    def is_between_messages(self) -> bool:
        return not self._rest

    def drop_rest(self) -> None:
        self._drops_rest = True

    def feed(self, data: bytes) -> Iterator[bytes | Held]:
        """Raises `Fatal` for a length that no message can have."""
        unread = self._unread
        unread += data
        # `start` is where the bytes begin that have not been given out, and `place` where the next message does.
        start, place = 0, self._skip(0)
        start = place if self._drops_rest else 0
        while not self._rest and place + _HEAD_BYTES <= len(unread):
            size = int.from_bytes(unread[place + 1 : place + _HEAD_BYTES], signed=True) - 4
            if size < 0:
                raise Fatal(PROTOCOL_VIOLATION, "a message has an impossible length")
            self._drops_rest = False
            if (limit := self._held.get(unread[place])) is None:
                self._rest = size
                place = self._skip(place + _HEAD_BYTES)
                continue
            if (end := place + _HEAD_BYTES + min(size, limit)) > len(unread):
                break
            if start < place:
                yield bytes(unread[start:place])
            yield Held(bytes(unread[place : place + 1]), bytes(unread[place + _HEAD_BYTES : end]), size)
            self._rest = max(size - limit, 0)
            place = self._skip(end)
            start = place if self._drops_rest else end
        if start < place:
            yield bytes(unread[start:place])
        del unread[:place]

    def _skip(self, place: int) -> int:
        """Move past as much of the current message's rest as has come."""
        taken = min(self._rest, len(self._unread) - place)
        self._rest -= taken
        return place + taken
