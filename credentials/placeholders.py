"""Finding placeholders in a header, as they are or inside Basic authentication, and swapping them."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Mapping

# A secret in one of these would change where the request goes or where it ends, or is meant for the proxy alone.
NEVER_SWAPPED = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "proxy-authorization")

_BASIC = re.compile(rb"(\s*basic\s+)([A-Za-z0-9+/]+)=*\s*", re.IGNORECASE)


def header_bytes(text: str) -> bytes:
    """The bytes that were sent for a header of an `ApiRequest`, where what is not UTF-8 is kept as surrogates."""
    return text.encode(errors="surrogateescape")


def header_text(value: bytes) -> str:
    """The reverse of `header_bytes`."""
    return value.decode(errors="surrogateescape")


def holds_placeholder(value: bytes, placeholder: str) -> bool:
    wanted = placeholder.encode()
    return wanted in value or wanted in basic_login(value)


def may_hold(values: bytes, texts: Iterable[bytes]) -> bool:
    """False if `swap` would surely find none of the texts in any of these header values, which may be joined."""
    return b"basic" in values.lower() or any(text in values for text in texts)


def basic_login(value: bytes) -> bytes:
    """The `user:password` inside a Basic header. Empty for any other value."""
    found = _BASIC.fullmatch(value)
    # No base64 text is one character longer than a multiple of four.
    if not found or len(found[2]) % 4 == 1:
        return b""
    return base64.b64decode(found[2] + b"==")


def swap(value: bytes, replacements: Mapping[bytes, bytes]) -> bytes:
    """Replace in one pass, so that what is put in is never looked at again. All other bytes stay as they are."""
    login = basic_login(value)
    if not (present := [text for text in replacements if text in value or text in login]):
        return value
    if len(present) == 1 and not login:
        return value.replace(present[0], replacements[present[0]])
    pattern = re.compile(b"|".join(map(re.escape, sorted(present, key=len, reverse=True))))
    if (found := _BASIC.fullmatch(value)) and pattern.search(login):
        return found[1] + base64.b64encode(pattern.sub(lambda hit: replacements[hit[0]], login))
    return pattern.sub(lambda hit: replacements[hit[0]], value)
