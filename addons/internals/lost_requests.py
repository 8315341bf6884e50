"""The ways in which an origin can leave a request unfinished, as events between the layers."""

from __future__ import annotations

from mitmproxy.proxy.layers.http._base import HttpEvent
from mitmproxy.proxy.layers.http._events import ResponseProtocolError

MAY_HAVE_ACTED = "the origin may have acted on the request"


class NotAccepted(ResponseProtocolError):
    """The event for a request that the origin has certainly not acted on, and which may therefore be sent again.

    With `origin_is_serving` the connection did accept other requests, so trying again makes headway.
    """

    def __init__(self, stream_id: int, *, origin_is_serving: bool = False) -> None:
        super().__init__(stream_id, "the origin did not accept the request", ResponseProtocolError.code)
        self.origin_is_serving = origin_is_serving


class NotAnswered(ResponseProtocolError):
    """The event for a request whose connection ended first. The origin may have acted on it.

    With `was_kept_alive` it was an HTTP/1 connection that had served an earlier request.
    """

    def __init__(self, stream_id: int, *, was_kept_alive: bool = False) -> None:
        message = f"the connection ended with no answer, and {MAY_HAVE_ACTED}"
        super().__init__(stream_id, message, ResponseProtocolError.code)
        self.was_kept_alive = was_kept_alive


class UploadNotWanted(HttpEvent):
    """The event for an HTTP/2 client whose origin has answered in full and takes no more of the upload."""
