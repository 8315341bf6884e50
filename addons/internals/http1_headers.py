"""Tidying the headers of an HTTP/1 response, before mitmproxy checks them.

mitmproxy answers 502 over a header that curl would take or pass over, though the origin has done what was asked. Here
such a header is mended or dropped, but only where the end of the body is beyond doubt. mitmproxy's own check still
runs on the result, and the client is sent the one framing by which the body was read.

Retire this patch when mitmproxy has a lenient mode for responses.
"""

from __future__ import annotations

from collections.abc import Iterable
from http import HTTPStatus

from .h2_headers import BLANKS, LENGTH, TOKEN, Fields

_CONTENT_LENGTH, _TRANSFER_ENCODING = b"content-length", b"transfer-encoding"


def tidy_response(status: int, fields: Iterable[tuple[bytes, bytes]]) -> Fields:
    """Drop each header with an invalid name, and keep at most one that frames the body."""
    kept = [(name, value) for spelt, value in fields if TOKEN.fullmatch(name := spelt.rstrip(BLANKS))]
    if codings := _items(kept, _TRANSFER_ENCODING):
        if status < HTTPStatus.OK or status == HTTPStatus.NO_CONTENT:
            return _without(kept, _TRANSFER_ENCODING, _CONTENT_LENGTH)
        if {coding.lower() for coding in codings} == {b"chunked"}:
            return _with_one(_without(kept, _CONTENT_LENGTH), _TRANSFER_ENCODING, codings[0])
        return kept
    lengths = {found[1] if (found := LENGTH.fullmatch(item)) else b"" for item in _items(kept, _CONTENT_LENGTH)}
    return _with_one(kept, _CONTENT_LENGTH, lengths.pop()) if len(lengths) == 1 and all(lengths) else kept


def _items(fields: Fields, wanted: bytes) -> list[bytes]:
    return [item.strip(BLANKS) for name, value in fields if name.lower() == wanted for item in value.split(b",")]


def _without(fields: Fields, *unwanted: bytes) -> Fields:
    return [field for field in fields if field[0].lower() not in unwanted]


def _with_one(fields: Fields, wanted: bytes, value: bytes) -> Fields:
    """The header stays where it first stood, and as it was spelt there."""
    first = [name.lower() for name, _ in fields].index(wanted)
    return [*fields[:first], (fields[first][0], value), *_without(fields[first:], wanted)]
