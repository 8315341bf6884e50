"""Skipping an HTTP/1 origin's interim responses, such as 103 Early Hints, which mitmproxy takes for the final one."""

from __future__ import annotations

import re

from mitmproxy.proxy import events, layer
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._http1 import Http1Client

_INTERIM = re.compile(rb"HTTP/1\.1 (?!101)1\d\d\b")


class _PatientHttp1Client(Http1Client):
    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        while self.request and _INTERIM.match(bytes(self.buf)) and self.buf.maybe_extract_lines():
            pass
        yield from super().read_headers(event)


def install() -> None:
    http.Http1Client = _PatientHttp1Client  # type: ignore[attr-defined]
