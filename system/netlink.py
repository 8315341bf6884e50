"""The little of netlink that a sandbox's routes and the log of rejected packets need."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator

ROUTE = 0
NETFILTER = 12
CREATE = 0x400

_AF_NETLINK = 16
_REQUEST_WITH_ACK = 0x1 | 0x4
_ERROR = 2
_MESSAGE = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")


def connect(protocol: int) -> socket.socket:
    return socket.socket(_AF_NETLINK, socket.SOCK_RAW, protocol)


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value + bytes(-len(value) % 4)


def request(sock: socket.socket, kind: int, body: bytes, flags: int = 0) -> None:
    """Send one message and wait for the kernel to acknowledge it."""
    sock.send(_MESSAGE.pack(_MESSAGE.size + len(body), kind, _REQUEST_WITH_ACK | flags, 0, 0) + body)
    while (answer := dict(messages(sock.recv(65536))).get(_ERROR)) is None:
        pass
    if code := -struct.unpack_from("=i", answer)[0]:
        raise OSError(code, os.strerror(code))


def messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    return _records(data, _MESSAGE)


def attributes(data: bytes) -> dict[int, bytes]:
    return dict(_records(data, _ATTRIBUTE))


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes alike begin with a length and a kind, and are padded to four bytes."""
    offset = 0
    while offset + header.size <= len(data):
        length, kind, *_ = header.unpack_from(data, offset)
        if length < header.size:
            return
        yield kind, data[offset + header.size : offset + length]
        offset += length + -length % 4
