"""Keeping a request, so that it can be sent again if the origin does not accept it."""

from __future__ import annotations

from collections.abc import Iterator

from mitmproxy import http
from mitmproxy.proxy.layers.http._base import HttpEvent
from mitmproxy.proxy.layers.http._events import RequestData, RequestEndOfMessage, RequestHeaders, RequestTrailers

from .h2_pacing import STREAM_WINDOW
from .lost_requests import NotAccepted

# A client can send no more than this for a request that is still waiting for a free stream.
MAX_KEPT_BYTES = STREAM_WINDOW
# How often a request is sent again to an origin that is accepting nothing else either.
MAX_FUTILE_TRIES = 3


class RequestCopy:
    """What has left of one request's streamed body, until that is too much to keep or the response begins."""

    def __init__(self) -> None:
        self._body: bytearray | None = bytearray()
        self._futile_tries = 0

    def keep(self, data: bytes) -> None:
        if self._body is not None and len(self._body) + len(data) <= MAX_KEPT_BYTES:
            self._body += data
        else:
            self.discard()

    def discard(self) -> None:
        self._body = None

    def may_send_again(self, request: http.Request, refusal: NotAccepted) -> bool:
        """Count one more refusal, and say whether another try is possible and worthwhile."""
        self._futile_tries += not refusal.origin_is_serving
        # In a user's mitmdump another addon may have changed the body on its way, and the copy is from before that.
        is_faithful = self._body is not None and not callable(request.stream)
        return is_faithful and self._futile_tries <= MAX_FUTILE_TRIES

    def events(self, stream_id: int, request: http.Request, *, is_whole: bool) -> Iterator[HttpEvent]:
        """The request as far as the client has sent it. A body that was held is in the request itself."""
        assert self._body is not None
        body = request.raw_content or bytes(self._body)
        yield RequestHeaders(stream_id, request, end_stream=is_whole and not (body or request.trailers))
        if body:
            yield RequestData(stream_id, body)
        if is_whole and request.trailers:
            yield RequestTrailers(stream_id, request.trailers)
        if is_whole:
            yield RequestEndOfMessage(stream_id)
