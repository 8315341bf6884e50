"""Process-wide patches to how mitmproxy speaks HTTP/1. Each says what it mends, and what would retire it."""

from __future__ import annotations

import re

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy.http import Response
from mitmproxy.net.http import http1
from mitmproxy.net.http.http1 import read
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http1
from mitmproxy.proxy.layers.http._base import HttpEvent, ReceiveHttp
from mitmproxy.proxy.layers.http._events import RequestHeaders, RequestTrailers
from mitmproxy.proxy.layers.http._http1 import Http1Client, Http1Server

from ...egress.sockets import head_of
from ...policy.errors import SbxError
from ...policy.network.hosts import Target, parse_target
from ..session import session_of
from .http1_headers import tidy_response
from .log_malformed import MAX_HEAD, log_malformed
from .lost_requests import NotAnswered

_INTERIM = re.compile(rb"HTTP/1\.1 (?!101)1\d\d\b")
_CONNECT = re.compile(rb"CONNECT ((?:\[[\w:.]+\]|[^/?#@:\\\s]+):\d+) (HTTP/1\.[01])")
_WITH_URL = re.compile(rb"(?!CONNECT )(\S+) ((?i:https?))://([^/?#@\\\s]+?):?([/?]\S*|) (HTTP/1\.[01])")
_stock_read_request_line = read._read_request_line


def install() -> None:
    http.Http1Client = _Client  # type: ignore[attr-defined]
    http.Http1Server = _ServerLoggingMalformedRequests  # type: ignore[attr-defined]
    _http1.ChunkedReader = _ReaderDroppingTrailers  # type: ignore[attr-defined]
    read._read_request_line = _read_lenient_request_line
    http1.read_response_head = _read_tidy_response_head


class _Client(Http1Client):
    """An HTTP/1 client that skips interim responses, and says when the origin hung up in place of an answer.

    mitmproxy takes a 103 Early Hints for the final response (https://github.com/mitmproxy/mitmproxy/issues/2229, which
    is closed), and fails on the trailers of an HTTP/2 request. Retire it when `Http1Client` deals with all three.
    """

    _requests_sent = 0

    def send(self, event: HttpEvent) -> layer.CommandGenerator[None]:
        self._requests_sent += isinstance(event, RequestHeaders)
        if not isinstance(event, RequestTrailers):
            yield from super().send(event)

    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed) and self.stream_id and not self.buf:
            yield commands.CloseConnection(self.conn)
            yield ReceiveHttp(NotAnswered(self.stream_id, was_kept_alive=self._requests_sent > 1))
            return
        while self.request and _INTERIM.match(bytes(self.buf)) and self.buf.maybe_extract_lines():
            pass
        yield from super().read_headers(event)


class _ServerLoggingMalformedRequests(Http1Server):
    """An HTTP/1 server that bounds a request's head, and logs one that mitmproxy cannot parse and fires no hook for.

    Retire it when mitmproxy has a hook for such a request, a limit on the head, and skips blank lines before it.
    """

    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        # Some clients end a body with a spare line break, behind which mitmproxy would not see the next request.
        data = bytes(self.buf).lstrip(b"\r\n")
        self.buf.maybe_extract_at_most(len(self.buf) - len(data))
        # A head that is too long is left in the buffer, where `PolicedHttpLayer` finds and refuses it.
        if isinstance(event, events.DataReceived) and len(data) > MAX_HEAD and not head_of(data[:MAX_HEAD]):
            return
        yield from super().read_headers(event)
        if self.state == self.done and not self.request and (session := session_of(self.context.client)):
            log_malformed(session, data)


class _ReaderDroppingTrailers(ChunkedReader):
    """A reader of chunked bodies that drops trailers, as a proxy may. mitmproxy would end the connection on them.

    Retire it when mitmproxy reads HTTP/1 trailers: https://github.com/mitmproxy/mitmproxy/issues/2474.
    """

    def __call__(self, buf: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def _read_tidy_response_head(lines: list[bytes]) -> Response:
    """See `http1_headers`."""
    response = read.read_response_head(lines)
    response.headers.fields = tuple(tidy_response(response.status_code, response.headers.fields))
    return response


def _read_lenient_request_line(line: bytes) -> tuple[str, int, bytes, bytes, bytes, bytes, bytes]:
    """Accept URLs that clients do send and mitmproxy turns down.

    Those have a query straight after the host, an empty port, a path that is not ASCII, or an international name that
    came after IDNA 2003. Retire it when mitmproxy's `url.parse` and `url.parse_authority` take all four.
    """
    if found := _CONNECT.fullmatch(line):
        authority, version = found.groups()
        return *_target(b"https", authority), b"CONNECT", b"", authority, b"", version
    if found := _WITH_URL.fullmatch(line):
        method, scheme, authority, rest, version = found.groups()
        return *_target(scheme, authority), method, scheme.lower(), authority, b"/" + rest.removeprefix(b"/"), version
    return _stock_read_request_line(line)


def _target(scheme: bytes, authority: bytes) -> Target:
    try:
        return parse_target(f"{scheme.decode()}://{authority.decode()}")
    except SbxError as error:
        raise ValueError(str(error)) from None
