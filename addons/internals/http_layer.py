"""mitmproxy's HTTP layer, changed so that memory stays bounded and a refusal does not wait for the upload."""

from __future__ import annotations

from collections.abc import Iterator

from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.net.http.http1 import assemble_request_head
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import TCPLayer
from mitmproxy.proxy.layers import http as mitm
from mitmproxy.proxy.layers.http import _events as http_events
from mitmproxy.proxy.layers.http._base import HttpConnection
from mitmproxy.proxy.layers.http._hooks import HttpRequestHook
from mitmproxy.proxy.layers.http._http1 import Http1Connection
from mitmproxy.proxy.layers.http._http2 import Http2Client, Http2Connection

from ...egress.attempt import Refused, Unreachable
from ...egress.gate import UNREADABLE
from ...egress.refusals import ESTABLISHED, Reply, fail
from ...egress.sniff import sniff_protocol
from ..exchange import Exchange, exchange_of, has_exchange, response_for
from ..session import Session
from .h2_pacing import PacedH2Connection
from .log_malformed import MAX_HEAD, log_malformed

_MAX_QUEUED_EVENTS = 8


class BecomeTunnel(commands.Command):
    """The command that tells `RootLayer` of an accepted CONNECT. `early_data` is what the client sent behind it."""

    def __init__(self, early_data: bytes) -> None:
        self.early_data = early_data


def is_backed_up(waiting: layer.Layer) -> bool:
    """Whether events are piling up behind a layer that waits for a hook or a connection."""
    return len(waiting._paused_event_queue) > _MAX_QUEUED_EVENTS


class PolicedHttpLayer(mitm.HttpLayer):
    """The layer that speaks HTTP to a client and its origins, with a `_Stream` for each request.

    To mitmproxy's it adds a limit on a request's head, and flow control from one side to the other. A *speaker* is the
    layer that parses one connection's HTTP/1 or HTTP/2.
    """

    def __init__(self, context: Context, mode: mitm.HTTPMode, session: Session) -> None:
        super().__init__(context, mode)
        self.session = session
        self._expect_http = context.client.tls or mode is mitm.HTTPMode.regular
        session.congestion.append(self._is_congested)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        from_client = isinstance(event, events.DataReceived) and event.connection is self.context.client
        if from_client and self._expect_http and isinstance(event, events.DataReceived):
            self._expect_http = False
            opening = sniff_protocol(event.data)
            if opening and opening.kind in ("other", "tls", "bad") and self.context.client.alpn != b"h2":
                if self.mode is not mitm.HTTPMode.regular:
                    raise Refused(UNREADABLE)
                # Such as SOCKS or TLS, whose client would otherwise wait for an answer until it is taken for silent.
                log_malformed(self.session, event.data)
                reply = Reply(400, "That is not HTTP. Write this proxy's URL with http://\n")
                yield commands.SendData(self.context.client, reply.encode())
                yield commands.CloseConnection(self.context.client)
                return
        yield from super()._handle_event(event)
        for speaker in self._speakers():
            if isinstance(speaker, Http2Connection):
                yield from self._acknowledge(speaker)
            elif isinstance(speaker, Http1Connection) and len(speaker.buf) > MAX_HEAD:
                yield from self._limit(speaker)

    def make_stream(self, stream_id: int) -> layer.CommandGenerator[None]:
        self.streams[stream_id] = _Stream(self.context.fork(), stream_id, self)
        yield from self.event_to_child(self.streams[stream_id], events.Start())

    def get_connection(self, event: mitm.GetHttpConnection, *, reuse: bool = True) -> layer.CommandGenerator[None]:
        # mitmproxy would repeat a past failure for as long as the client stays.
        for connection in self.connections:
            if connection.error and not connection.connected and connection not in self.waiting_for_establishment:
                connection.error = None
        yield from super().get_connection(event, reuse=reuse)

    def _speakers(self) -> Iterator[HttpConnection]:
        """The innermost layer of each open connection, which is the one that speaks HTTP."""
        for connection in self.session.handler.transports:
            if speaker := self._speaker(connection):
                yield speaker

    def _speaker(self, connection: Connection) -> HttpConnection | None:
        outer = self.connections.get(connection)
        inner = outer and outer.context.layers[-1]
        return inner if isinstance(inner, HttpConnection) else None

    def _limit(self, speaker: Http1Connection) -> layer.CommandGenerator[None]:
        if speaker.state == speaker.wait:
            return
        if speaker.conn is self.context.client and speaker.conn.state & ConnectionState.CAN_WRITE:
            if speaker.state == speaker.read_headers:
                log_malformed(self.session, bytes(speaker.buf), "the head of the request is too long")
            reply = Reply(431, f"The head of a request may have at most {MAX_HEAD} bytes.\n")
            yield commands.SendData(speaker.conn, reply.encode())
        yield commands.CloseConnection(speaker.conn)

    def _acknowledge(self, speaker: Http2Connection) -> layer.CommandGenerator[None]:
        h2 = speaker.h2_conn
        if not isinstance(h2, PacedH2Connection) or not h2.owed or not speaker.conn.connected:
            return
        if isinstance(speaker, Http2Client):
            frames = h2.acknowledge_flowing(lambda theirs: self._response_waits(speaker.their_stream_id.get(theirs, 0)))
        else:
            frames = h2.acknowledge_flowing(self._request_waits)
        if frames:
            # Through the layer that owns the connection, which may be the one that encrypts.
            outer = self.connections[speaker.conn]
            send = commands.SendData(speaker.conn, frames)
            yield from outer._handle_command(send) if hasattr(outer, "_handle_command") else [send]

    def _request_waits(self, stream_id: int) -> bool:
        if (stream := self.streams.get(stream_id)) is None:
            return False
        server = self._speaker(stream.context.server)
        if isinstance(server, Http2Client):
            theirs = server.our_stream_id.get(stream_id, 0)
            if server.h2_conn.stream_buffers.get(theirs) or stream_id in server.stream_queue:
                return True
        return is_backed_up(stream)

    def _response_waits(self, stream_id: int) -> bool:
        client = self._speaker(self.context.client)
        return isinstance(client, Http2Connection) and bool(client.h2_conn.stream_buffers.get(stream_id))

    def _is_congested(self, connection: Connection) -> bool:
        """HTTP/1 has no flow control of its own, so it is paced by not reading."""
        speaker = self._speaker(connection)
        if not isinstance(speaker, Http1Connection) or speaker.stream_id is None:
            return False
        waits = self._request_waits if connection is self.context.client else self._response_waits
        return len(speaker.buf) > MAX_HEAD or waits(speaker.stream_id)


class _Stream(mitm.HttpStream):
    """The layer of one request and its response. It refuses early, bounds a held body, logs, and counts bytes."""

    def __init__(self, context: Context, stream_id: int, parent: PolicedHttpLayer) -> None:
        super().__init__(context, stream_id)
        self._parent = parent
        self._session = parent.session

    def state_wait_for_request_headers(self, event: events.Event) -> layer.CommandGenerator[None]:
        # The `error` hook takes the sandbox's token out of the flow, and the log needs it to say who was asking.
        fields = event.request.headers.fields if isinstance(event, http_events.RequestHeaders) else ()
        yield from super().state_wait_for_request_headers(event)
        if self.client_state == self.state_errored and not has_exchange(self.flow):
            as_sent = self.flow.request.copy()
            as_sent.headers.fields = fields
            log_malformed(self._session, assemble_request_head(as_sent))

    def handle_connect_regular(self) -> layer.CommandGenerator[None]:
        if self.flow.response or not self._session.tunnel:
            self.flow.response = self.flow.response or response_for(Reply(403, "No rule has allowed this tunnel.\n"))
            self.flow.response.headers["Connection"] = "close"
            yield from self._answer()
            return
        client = self._parent.connections[self.context.client]
        assert isinstance(client, Http1Connection)
        yield commands.SendData(self.context.client, ESTABLISHED)
        yield BecomeTunnel(bytes(client.buf))

    def check_killed(self, emit_error_hook: bool) -> layer.CommandGenerator[bool]:
        """mitmproxy calls this right after `requestheaders`, which is the moment to answer a refused request."""
        if (yield from super().check_killed(emit_error_hook)):
            self._session.finish(self.flow.id)
            return True
        if self.flow.response and self.client_state == self.state_wait_for_request_headers:
            yield from self._answer()
            return True
        return False

    def state_consume_request_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        exchange = exchange_of(self.flow)
        if exchange and isinstance(event, http_events.RequestData):
            exchange.oversized = len(self.request_body_buf) + len(event.data) > exchange.body_limit
            if exchange.oversized:
                self.request_body_buf.clear()
                yield HttpRequestHook(self.flow)
                yield from self._answer()
                return
        yield from super().state_consume_request_body(event)

    def start_response_stream(self) -> layer.CommandGenerator[None]:
        if self.flow.response and (exchange := exchange_of(self.flow)) and exchange.body_filter:
            self.flow.response.stream = exchange.body_filter
        yield from super().start_response_stream()

    def make_server_connection(self) -> layer.CommandGenerator[bool]:
        """Get a connection to the origin, and log the request with the outcome. This replaces mitmproxy's whole."""
        request, exchange = self.flow.request, exchange_of(self.flow)
        assert exchange
        assert exchange.admitted, "only a request that every addon let pass may leave"
        wanted = mitm.GetHttpConnection((request.host, request.port), request.scheme == "https", None)
        server, error = yield wanted
        if error:
            self.flow.response = response_for(self._log_unreachable(exchange, error))
            yield from self._answer()
            return False
        self._session.gate.record(exchange.attempt)
        self._session.gate.count(exchange.attempt, len(request.raw_content or b""), 0)
        self.context.server = self.flow.server_conn = server
        has_body = request.raw_content != b""
        if request.is_http2 and server.alpn != b"h2" and has_body and "content-length" not in request.headers:
            # Without framing, an HTTP/1 origin would take the body for another request.
            request.headers["transfer-encoding"] = "chunked"
        return True

    def handle_protocol_error(
        self, event: http_events.RequestProtocolError | http_events.ResponseProtocolError
    ) -> layer.CommandGenerator[None]:
        # In TLS 1.3 an origin turns a client down only after the handshake, when the request may have left.
        if isinstance(event, http_events.ResponseProtocolError) and not self.flow.response:
            cause, exchange = self.context.server.error, exchange_of(self.flow)
            if cause and exchange and exchange.admitted:
                event.message = self._log_unreachable(exchange, cause).body
        yield from super().handle_protocol_error(event)

    def _log_unreachable(self, exchange: Exchange, cause: str) -> Reply:
        # The failure has now been told, and the client's next request gets a connection of its own.
        self._session.origin_failure = self._parent.context.server.error = None
        return fail(self._session.gate, exchange.attempt, Unreachable(cause))

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        self._count(event)
        yield from super()._handle_event(event)
        if hasattr(self, "flow") and not self.flow.live and self.child_layer is None:
            self._session.finish(self.flow.id)

    def passthrough(self, event: events.Event) -> layer.CommandGenerator[None]:
        self._count(event)
        yield from super().passthrough(event)

    def flow_done(self) -> layer.CommandGenerator[None]:
        """After a 101, as for WebSocket, bytes are relayed as they are, and none are kept."""
        assert self.flow.response
        if self.flow.response.status_code != 101:
            yield from super().flow_done()
            return
        self.child_layer = TCPLayer(self.context, ignore=True)
        self._handle_event = self.passthrough  # type: ignore[method-assign]
        yield from self.child_layer.handle_event(events.Start())
        yield mitm.SendHttp(http_events.ResponseEndOfMessage(self.stream_id), self.context.client)

    def _count(self, event: events.Event) -> None:
        if isinstance(event, http_events.RequestData) and (exchange := exchange_of(self.flow)):
            self._session.gate.count(exchange.attempt, sent=len(event.data), received=0)
        elif isinstance(event, http_events.ResponseData) and (exchange := exchange_of(self.flow)):
            self._session.gate.count(exchange.attempt, sent=0, received=len(event.data))

    def _answer(self) -> layer.CommandGenerator[None]:
        """Send the proxy's own response now. The rest of the request is read and thrown away."""
        request, response, client = self.flow.request, self.flow.response, self.context.client
        assert response
        # Close when the connection cannot be used again: a client that waits for "100 Continue" may never send the
        # body that it announced, and in a refused tunnel every later request would be refused too.
        if not request.is_http2 and ("expect" in request.headers or self._session.refusal):
            response.headers["Connection"] = "close"
        speaker = self._parent._speaker(client)
        if isinstance(speaker, Http2Connection) and isinstance(speaker.h2_conn, PacedH2Connection):
            speaker.h2_conn.forget_length(self.stream_id)
        self.client_state = self.server_state = self.state_errored
        self.flow.live = False
        yield mitm.DropStream(self.stream_id)
        yield mitm.SendHttp(http_events.ResponseHeaders(self.stream_id, response, False), client)
        if response.raw_content and request.method != "HEAD":
            yield mitm.SendHttp(http_events.ResponseData(self.stream_id, response.raw_content), client)
        yield mitm.SendHttp(http_events.ResponseEndOfMessage(self.stream_id), client)
