"""mitmproxy's two HTTP/2 speakers, changed so that the end of a connection loses no answer.

mitmproxy takes a GOAWAY for the end of every stream. It only means that the peer starts no more of them, and it names
the last one that was accepted. Retire this patch when `Http2Connection.handle_h2_event` lets those go on.
"""

from __future__ import annotations

import h2.events
from h2.errors import ErrorCodes
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http import _http2
from mitmproxy.proxy.layers.http._base import HttpEvent, ReceiveHttp
from mitmproxy.proxy.layers.http._events import RequestHeaders, RequestProtocolError
from mitmproxy.proxy.layers.http._http2 import Http2Client, Http2Server, StreamState

from .h2_pacing import GoingAway, PacedH2Connection
from .lost_requests import NotAccepted, NotAnswered, UploadNotWanted

# mitmproxy never forgets a stream's ids. The ended ones are looked for once there are this many.
_MAX_REMEMBERED_STREAMS = 256


def install() -> None:
    _http2.BufferedH2Connection = PacedH2Connection  # type: ignore[attr-defined]
    http.Http2Client = DrainingClient  # type: ignore[attr-defined]
    http.Http2Server = _RefusingServer  # type: ignore[attr-defined]


class DrainingClient(Http2Client):
    """The HTTP/2 speaker toward an origin. After a GOAWAY it finishes the accepted requests, and then closes.

    Every other request is given back to its stream with `NotAccepted`. mitmproxy calls a stream's id on this
    connection *ours*, and its id on the client's connection *theirs*.
    """

    h2_conn: PacedH2Connection

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Until the origin's settings arrive. mitmproxy assumes 10, and an origin that allows fewer refuses the rest.
        self.provisional_max_concurrency = 1
        self.takes_requests = True
        self._given_back: list[NotAccepted] = []
        # h2 parses all that was read before any of it is handled, so until then its state is ahead of ours.
        self._is_reading = False

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, HttpEvent):
            yield from self._send(event)
        else:
            self._is_reading = True
            yield from super()._handle_event(event)
            self._is_reading = False
        if self._is_reading:
            return
        if len(self.their_stream_id) > _MAX_REMEMBERED_STREAMS:
            for ours in [ours for ours in self.their_stream_id if self.is_closed(ours)]:
                self._forget(ours)
        if not self.takes_requests and self.conn.connected and not self.h2_conn.open_outbound_streams:
            self.streams.clear()
            yield from self.close_connection("the origin has no more to say")
        given_back, self._given_back = self._given_back, []
        for request in given_back:
            yield ReceiveHttp(request)

    def _send(self, event: HttpEvent) -> layer.CommandGenerator[None]:
        if event.stream_id in self.stream_queue:
            if isinstance(event, RequestProtocolError):
                del self.stream_queue[event.stream_id]
            else:
                self.stream_queue[event.stream_id].append(event)
        elif isinstance(event, RequestHeaders) or event.stream_id in self.our_stream_id:
            yield from super()._handle_event(event)

    def handle_h2_event(self, event: h2.events.Event) -> layer.CommandGenerator[bool]:
        if isinstance(event, GoingAway):
            has_accepted_any = min(event.last_stream_id, self.h2_conn.highest_outbound_stream_id) > 0
            for ours in [ours for ours in self.streams if ours > event.last_stream_id and self._is_waiting(ours)]:
                self._give_back(ours, origin_is_serving=has_accepted_any)
            self._stop_taking_requests(origin_is_serving=has_accepted_any)
            return False
        if isinstance(event, h2.events.StreamReset) and event.stream_id in self.their_stream_id:
            if event.error_code == ErrorCodes.REFUSED_STREAM and self._is_waiting(event.stream_id):
                self._give_back(event.stream_id, origin_is_serving=False)
                return False
            # mitmproxy has forgotten a stream whose response ended in the same read, though its upload may not have.
            self.streams.setdefault(event.stream_id, StreamState.HEADERS_RECEIVED)
        return (yield from super().handle_h2_event(event))

    def close_connection(self, msg: str) -> layer.CommandGenerator[None]:
        self._stop_taking_requests(origin_is_serving=False)
        for command in super().close_connection(msg):
            if isinstance(command, ReceiveHttp):
                command.event = NotAnswered(command.event.stream_id)
            yield command

    def _is_waiting(self, ours: int) -> bool:
        return self.streams.get(ours) is StreamState.EXPECTING_HEADERS

    def _give_back(self, ours: int, *, origin_is_serving: bool) -> None:
        self._given_back.append(NotAccepted(self.their_stream_id[ours], origin_is_serving=origin_is_serving))
        self.h2_conn.abandon(ours)
        self._forget(ours)

    def _stop_taking_requests(self, *, origin_is_serving: bool) -> None:
        """The requests that were waiting for a free stream have never been sent."""
        self.takes_requests = False
        self._given_back += [NotAccepted(theirs, origin_is_serving=origin_is_serving) for theirs in self.stream_queue]
        self.stream_queue.clear()

    def _forget(self, ours: int) -> None:
        self.streams.pop(ours, None)
        del self.our_stream_id[self.their_stream_id.pop(ours)]


class _RefusingServer(Http2Server):
    """The HTTP/2 speaker toward a client. It can refuse a stream, and finishes the open ones after a GOAWAY."""

    h2_conn: PacedH2Connection

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.DataReceived) and len(self.streams) > _MAX_REMEMBERED_STREAMS:
            self.streams = {known: state for known, state in self.streams.items() if not self.is_closed(known)}
        if isinstance(event, UploadNotWanted):
            self.h2_conn.stop_receiving(event.stream_id)
            yield commands.SendData(self.conn, self.h2_conn.data_to_send())
        elif not isinstance(event, NotAccepted):
            yield from super()._handle_event(event)
        elif not self.is_closed(event.stream_id):
            self.h2_conn.reset_stream(event.stream_id, ErrorCodes.REFUSED_STREAM)
            yield commands.SendData(self.conn, self.h2_conn.data_to_send())

    def handle_h2_event(self, event: h2.events.Event) -> layer.CommandGenerator[bool]:
        if isinstance(event, h2.events.StreamReset):
            # mitmproxy has forgotten a stream whose request ended in the same read, and would leave the origin at it.
            self.streams.setdefault(event.stream_id, StreamState.HEADERS_RECEIVED)
        if not isinstance(event, GoingAway):
            return (yield from super().handle_h2_event(event))
        # A client that is finishing in good order closes by itself, once it has read all its answers.
        if event.error_code == ErrorCodes.NO_ERROR:
            return False
        yield from self.close_connection("the client gave up on the connection")
        return True
