"""Reading the URL in a request to the proxy.

mitmproxy turns down some that clients do send: a query straight after the host, an empty port, a path that is not
ASCII, and international names that came after IDNA 2003.
"""

from __future__ import annotations

import re

from mitmproxy.net.http.http1 import read

from ...policy.errors import SbxError
from ...policy.network.hosts import Target, parse_target

_CONNECT = re.compile(rb"CONNECT ((?:\[[\w:.]+\]|[^/?#@:\\\s]+):\d+) (HTTP/1\.[01])")
_WITH_URL = re.compile(rb"(?!CONNECT )(\S+) ((?i:https?))://([^/?#@\\\s]+?):?([/?]\S*|) (HTTP/1\.[01])")
_stock = read._read_request_line


def _read_request_line(line: bytes) -> tuple[str, int, bytes, bytes, bytes, bytes, bytes]:
    if found := _CONNECT.fullmatch(line):
        authority, version = found.groups()
        return *_target(b"https", authority), b"CONNECT", b"", authority, b"", version
    if found := _WITH_URL.fullmatch(line):
        method, scheme, authority, rest, version = found.groups()
        return *_target(scheme, authority), method, scheme.lower(), authority, b"/" + rest.removeprefix(b"/"), version
    return _stock(line)


def _target(scheme: bytes, authority: bytes) -> Target:
    try:
        return parse_target(f"{scheme.decode()}://{authority.decode()}")
    except SbxError as error:
        raise ValueError(str(error)) from None


def install() -> None:
    read._read_request_line = _read_request_line
