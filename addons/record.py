"""The last addon: it logs each request that nothing refused, and lets its bodies stream."""

from __future__ import annotations

from http import HTTPStatus

from mitmproxy import http

from ..egress.attempt import Refused, body_too_long
from ..egress.gate import EgressGate
from .exchange import Exchange, request_hook


class Record:
    """The addon that lets a request leave. It comes after all that can refuse one, so it logs it as allowed."""

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate

    @request_hook
    def requestheaders(self, exchange: Exchange) -> None:
        if not exchange.body_limit:
            self._admit(exchange)
            exchange.flow.request.stream = True

    @request_hook
    def request(self, exchange: Exchange) -> None:
        if exchange.oversized:
            raise Refused(body_too_long(exchange.body_limit), 413)
        self._admit(exchange)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response and flow.response.raw_content is None:
            flow.response.stream = True
            if self._gate.draining and flow.request.is_http11 and flow.response.status_code >= HTTPStatus.OK:
                # The client then takes its next request to another replica, and none is cut when this one stops.
                flow.response.headers["Connection"] = "close"
            if flow.response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                # Passed on, it would tell the client that its token for this proxy is wrong.
                flow.response.status_code = HTTPStatus.BAD_GATEWAY
                flow.response.reason = "Bad Gateway (the upstream proxy answered 407)"
                flow.response.headers.pop("proxy-authenticate", None)

    def response(self, flow: http.HTTPFlow) -> None:
        _drop_proxy_login(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        _drop_proxy_login(flow)

    def _admit(self, exchange: Exchange) -> None:
        """The row is written once the origin is connected, so that it can say if it was unreachable."""
        assert exchange.attempt.decision, "only Enforce admits a request"
        exchange.admitted = True
        self._gate.log_later(exchange.attempt)


def _drop_proxy_login(flow: http.HTTPFlow) -> None:
    """A refused or malformed request still has the sandbox's token, which mitmdump would print and save."""
    flow.request.headers.pop("proxy-authorization", None)
