"""Reading a CONNECT request. Only its plainest form is accepted, and any other is left to mitmproxy."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.network.hosts import Target, normalise_host

_CONNECT = re.compile(
    rb"CONNECT ([A-Za-z0-9_.-]{1,254}|\[[0-9A-Fa-f:.]{2,45}\]):([1-9][0-9]{0,4}) HTTP/1\.[01]\r\n"
    rb"((?:[A-Za-z0-9-]+:[\t\x20-\x7e]*\r\n)*)\r\n"
)
_BODY = re.compile(rb"^(?:content-length|transfer-encoding):", re.IGNORECASE | re.MULTILINE)
_AUTHORIZATION = re.compile(rb"^proxy-authorization:(.*)\r$", re.IGNORECASE | re.MULTILINE)


class Connect(NamedTuple):
    """A CONNECT request: its target, and its Proxy-Authorization header."""

    target: Target
    authorization: str | None


@lru_cache(maxsize=256)
def read_connect(head: bytes) -> Connect | None:
    found = _CONNECT.fullmatch(head)
    if found is None or int(found[2]) > 65535 or _BODY.search(found[3]):
        return None
    logins = _AUTHORIZATION.findall(found[3])
    try:
        target = Target(normalise_host(found[1].decode()), int(found[2]))
    except SbxError:
        return None
    return Connect(target, logins[0].strip().decode() if logins else None) if len(logins) < 2 else None
