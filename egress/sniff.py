"""Telling from a client's first bytes what a connection carries, and for which server."""

from __future__ import annotations

import re
import struct
from typing import Literal, NamedTuple

MAX_SNIFF_BYTES = 64 * 1024
# As ALPN names them.
HTTP_PROTOCOLS = (b"h2", b"http/1.1", b"http/1.0")

_METHODS = (b"GET ", b"HEAD ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"OPTIONS ", b"CONNECT ", b"TRACE ")
_TOKEN = rb"[\w!#$%&'*+.^`|~-]{1,32}"
_REQUEST_LINE = re.compile(_TOKEN + rb"\s.*\sHTTP/\d", re.IGNORECASE | re.DOTALL)
_START_OF_REQUEST = re.compile(_TOKEN + rb"(\s+([/*]|\w*:?/?$|\w+://)|$)")
_HTTP2_PREFACE = b"PRI * HTTP/2.0"
_SERVER_NAME = 0
_EXTENSION_HEAD = struct.Struct("!HH").unpack_from


class SniffResult(NamedTuple):
    """The protocol that a client's first bytes belong to, and the TLS server name if they give one.

    `text` is an unfinished line that may still turn out to be HTTP, and `bad` is TLS or HTTP that cannot be read.
    """

    kind: Literal["tls", "http", "text", "other", "bad"]
    server_name: str | None = None


SILENCE = SniffResult("other")


def sniff_protocol(data: bytes) -> SniffResult | None:
    """None while more bytes are needed."""
    is_record = data[:1] and 0x14 <= data[0] <= 0x17 and data[1:2] in (b"", b"\x03")
    sniffed = _read_tls(data) if is_record else _read_text(data)
    if len(data) >= MAX_SNIFF_BYTES and (sniffed is None or sniffed.kind == "text"):
        return SniffResult("bad")
    return sniffed


def _read_text(data: bytes) -> SniffResult | None:
    line, finished, _ = data.lstrip().partition(b"\n")
    if line.startswith(_HTTP2_PREFACE):
        return SniffResult("other")
    if finished:
        return SniffResult("http" if _REQUEST_LINE.match(line) else "other")
    if not data or (line and any(method.startswith(line[: len(method)]) for method in _METHODS)):
        return None
    return SniffResult("text" if not line or _START_OF_REQUEST.match(line) else "other")


def _read_tls(data: bytes) -> SniffResult | None:
    if len(data) < 2:
        return None
    size = int.from_bytes(data[6:9])
    if data[:2] == b"\x16\x03" and data[5:6] == b"\x01" and int.from_bytes(data[3:5]) == 4 + size == len(data) - 5:
        # As nearly always, it is one record with the whole ClientHello.
        return _read_hello(data[9:])
    message, offset = bytearray(), 0
    while len(message) < 4 or len(message) < 4 + int.from_bytes(message[1:4]):
        header = data[offset : offset + 5]
        size = int.from_bytes(header[3:])
        if (
            not b"\x16\x03".startswith(header[:2])
            or not b"\x01".startswith(message[:1])
            or (len(header) == 5 and not size)
        ):
            return SniffResult("bad")
        if len(header) < 5 or len(data) < offset + 5 + size:
            return None
        message += data[offset + 5 : offset + 5 + size]
        offset += 5 + size
    return _read_hello(bytes(message[4 : 4 + int.from_bytes(message[1:4])]))


def _read_hello(body: bytes) -> SniffResult:
    try:
        return SniffResult("tls", server_name(body))
    except ValueError:
        return SniffResult("bad")


def hello_extensions(body: bytes, kind: int) -> list[bytes]:
    """The content of each extension of one kind in a ClientHello's body. A ValueError if their lengths do not fit."""
    offset = 2 + 32
    for width in (1, 2, 1):  # The session id, the cipher suites and the compression methods.
        offset += width + int.from_bytes(body[offset : offset + width])
    if offset == len(body):
        return []
    if offset + 2 + int.from_bytes(body[offset : offset + 2]) != len(body):
        raise ValueError("the extensions do not end with the message")
    offset += 2
    found, last = [], len(body) - 4
    while offset <= last:
        this_kind, size = _EXTENSION_HEAD(body, offset)
        offset += 4 + size
        if this_kind == kind:
            found.append(body[offset - size : offset])
    if offset != len(body):
        raise ValueError("an extension is cut")
    return found


def server_name(body: bytes) -> str | None:
    """The SNI in a ClientHello's body. Whatever two servers might read differently is a ValueError."""
    names = hello_extensions(body, _SERVER_NAME)
    if len(names) > 1:
        raise ValueError("the server name is repeated")
    if not names:
        return None
    name = names[0][5:]
    if not name or names[0][:5] != (len(name) + 3).to_bytes(2) + b"\0" + len(name).to_bytes(2):
        raise ValueError("not exactly one host name")
    return name.decode("ascii")
