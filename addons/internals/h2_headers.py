"""Tidying the headers that an HTTP/2 peer sends, before h2 checks them.

h2 ends the whole connection over a header that curl, Go or Node would take or pass over. Here such a header is mended
or dropped, so all that is forwarded is valid in HTTP/2 and in HTTP/1. h2's own check still runs on the result.

Retire this patch when mitmproxy has a lenient mode that still keeps line breaks and framing headers out.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

import hpack

Fields = list[tuple[bytes, bytes]]

BLANKS = b" \t"
TOKEN = re.compile(rb"[\w!#$%&'*+.^`|~-]+")
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
LENGTH = re.compile(rb"0*(\d{1,19})")
# These describe an HTTP/1 connection, and would change how an HTTP/1 client frames the response.
_HOP_BY_HOP = frozenset([b"connection", b"keep-alive", b"proxy-connection", b"te", b"transfer-encoding", b"upgrade"])


class TidyingDecoder(hpack.Decoder):
    """A decoder of header blocks that tidies responses, or else requests."""

    def __init__(self, max_header_list_size: int, *, responses: bool) -> None:
        super().__init__(max_header_list_size)
        self._tidy = tidy_response if responses else tidy_request

    def decode(self, data: bytes, raw: bool = False) -> Fields:  # type: ignore[override]
        return self._tidy(super().decode(data, raw))


def tidy_request(fields: Iterable[tuple[bytes, bytes]]) -> Fields:
    """Strip the blanks around values. Nothing is dropped, as a request must not be judged or sent in part."""
    return [(name, value if name.startswith(b":") else value.strip(BLANKS)) for name, value in fields]


def tidy_response(fields: Iterable[tuple[bytes, bytes]]) -> Fields:
    """Strip the blanks around values, drop each header that cannot be forwarded, and keep at most one length."""
    stripped = [(name.lower(), value.strip(BLANKS)) for name, value in fields]
    kept = [(name, value) for name, value in stripped if name.startswith(b":") or _can_forward(name, value)]
    lengths = [LENGTH.fullmatch(value) for name, value in kept if name == b"content-length"]
    if not lengths or (len(lengths) == 1 and lengths[0] and lengths[0][0] == lengths[0][1]):
        return kept
    kept = [(name, value) for name, value in kept if name != b"content-length"]
    # The frames say where the body ends, so a length that is in doubt can be left out.
    length, *others = {found[1] if found else b"" for found in lengths}
    return [*kept, (b"content-length", length)] if length and not others else kept


def _can_forward(name: bytes, value: bytes) -> bool:
    return name not in _HOP_BY_HOP and bool(TOKEN.fullmatch(name)) and not _CONTROL_CHARACTER.search(value)
