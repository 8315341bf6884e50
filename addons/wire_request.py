"""From mitmproxy's request to the plain value that the recognisers and the signer take."""

from __future__ import annotations

from ..policy.api_request import ApiRequest
from .exchange import Exchange


def api_request(exchange: Exchange) -> ApiRequest:
    request = exchange.flow.request
    headers = tuple((name.lower(), value) for name, value in request.headers.items(multi=True))
    body = request.raw_content or b""
    return ApiRequest(exchange.visit.target, request.method, request.path, headers, body, not exchange.oversized)
