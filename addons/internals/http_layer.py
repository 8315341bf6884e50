"""mitmproxy's HTTP layer, changed to bound memory, to refuse early, and to deal with an origin that goes away."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from http import HTTPStatus

from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.net.http.http1 import assemble_request_head
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import TCPLayer
from mitmproxy.proxy.layers import http as mitm
from mitmproxy.proxy.layers.http import _events as http_events
from mitmproxy.proxy.layers.http._base import HttpConnection, HttpEvent
from mitmproxy.proxy.layers.http._hooks import HttpRequestHook, HttpResponseHook
from mitmproxy.proxy.layers.http._http1 import Http1Connection
from mitmproxy.proxy.layers.http._http2 import Http2Client, Http2Connection

from ...credentials.kind import OriginTls
from ...egress.attempt import Refused, Unreachable
from ...egress.gate import UNREADABLE
from ...egress.refusals import ESTABLISHED, Reply, fail
from ...egress.sniff import sniff_protocol
from ..connection_tls import may_carry, set_tls
from ..exchange import Exchange, exchange_of, has_exchange, response_for
from ..session import Session
from .h2_pacing import PacedH2Connection
from .h2_patches import DrainingClient
from .held_bodies import HoldingStream
from .log_malformed import MAX_HEAD, log_malformed
from .lost_requests import MAY_HAVE_ACTED, NotAccepted, NotAnswered, UploadNotWanted
from .resending import RequestCopy
from .shortcuts import with_shortcuts

_MAX_QUEUED_EVENTS = 8
_MAX_CLOSED_CONNECTIONS = 8


class BecomeTunnel(commands.Command):
    """The command that tells `RootLayer` of an accepted CONNECT. `early_data` is what the client sent behind it."""

    def __init__(self, early_data: bytes) -> None:
        self.early_data = early_data


class _GetConnection(mitm.GetHttpConnection):
    """The command that asks for a connection to an origin that suits `origin_tls`, and is not `going_away`."""

    going_away: Sequence[Connection] = ()
    origin_tls: OriginTls | None = None

    def connection_spec_matches(self, connection: Connection) -> bool:
        is_usable = connection not in self.going_away and may_carry(connection, self.origin_tls)
        return is_usable and super().connection_spec_matches(connection)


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

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        return with_shortcuts(super().handle_event, event, self.session.handler)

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
        if isinstance(event, _GetConnection):
            event.going_away = [
                speaker.conn
                for speaker in self._speakers()
                if isinstance(speaker, DrainingClient) and not speaker.takes_requests
            ]
        if len(self.connections) > len(self.session.handler.transports) + _MAX_CLOSED_CONNECTIONS:
            self._forget_closed_connections()
        yield from super().get_connection(event, reuse=reuse)
        # A connection that was begun for this request is not open yet, so its handshake is still to come.
        for connection, waiting in self.waiting_for_establishment.items():
            if waiting[0] is event and isinstance(event, _GetConnection) and not connection.connected:
                set_tls(connection, event.origin_tls)

    def let_upload_end_early(self, stream_id: int) -> None:
        speaker = self._speaker(self.context.client)
        if isinstance(speaker, Http2Connection) and isinstance(speaker.h2_conn, PacedH2Connection):
            speaker.h2_conn.let_end_short(stream_id)

    def _forget_closed_connections(self) -> None:
        """mitmproxy would keep each one, with its TLS state, for as long as the client stays."""
        in_use = {self.context.client, self.context.server, *self.waiting_for_establishment}
        in_use.update(self.session.handler.transports, (stream.context.server for stream in self.streams.values()))
        self.connections = {connection: outer for connection, outer in self.connections.items() if connection in in_use}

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


class _Stream(HoldingStream):
    """The layer of one request and its response. It refuses early, bounds a held body, logs, and counts bytes."""

    def __init__(self, context: Context, stream_id: int, parent: PolicedHttpLayer) -> None:
        super().__init__(context, stream_id)
        self._parent = parent
        self._session = parent.session
        self._copy = RequestCopy()
        self._has_ended_response = False

    def waits_in_http2(self) -> bool:
        return self._parent._request_waits(self.stream_id)

    def paces_body(self) -> bool:
        return not ((exchange := exchange_of(self.flow)) and exchange.prefix_reader)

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
            if exchange.prefix_reader and exchange.prefix_reader(event.data):
                yield from self._stream_after_prefix(exchange, bytes(self.request_body_buf) + event.data)
                return
            exchange.oversized = len(self.request_body_buf) + len(event.data) > exchange.body_limit
            if exchange.oversized:
                self.request_body_buf.clear()
                yield HttpRequestHook(self.flow)
                yield HttpResponseHook(self.flow)
                yield from self._answer()
                return
        yield from super().state_consume_request_body(event)

    def _stream_after_prefix(self, exchange: Exchange, prefix: bytes) -> layer.CommandGenerator[None]:
        """Have the addons judge the start of a body as if it were all, and then send that start and the rest."""
        self.request_body_buf.clear()
        self.flow.request.data.content = prefix
        yield HttpRequestHook(self.flow)
        # mitmproxy calls the hook again at the end of a streamed body, and the addons skip a body that is not held.
        self.flow.request.data.content, exchange.body_limit = None, 0
        if (yield from self.check_killed(True)):
            return
        if self.flow.response:
            yield HttpResponseHook(self.flow)
            yield from self._answer()
            return
        self.flow.request.stream = True
        yield from self.start_request_stream()
        if self.client_state == self.state_stream_request_body:
            yield from self.state_stream_request_body(http_events.RequestData(self.stream_id, prefix))

    def state_stream_request_body(
        self, event: http_events.RequestData | http_events.RequestEndOfMessage
    ) -> layer.CommandGenerator[None]:
        if isinstance(event, http_events.RequestData):
            self._copy.keep(event.data)
        yield from super().state_stream_request_body(event)

    def start_response_stream(self) -> layer.CommandGenerator[None]:
        self._copy.discard()
        if self.client_state != self.state_done:
            self._parent.let_upload_end_early(self.stream_id)
        if self.flow.response and (exchange := exchange_of(self.flow)) and exchange.body_filter:
            self.flow.response.stream = exchange.body_filter
        yield from super().start_response_stream()

    def send_response(self, already_streamed: bool = False) -> layer.CommandGenerator[None]:
        yield from super().send_response(already_streamed)
        # mitmproxy holds the response's end until the upload has ended, but a client may be waiting for it first.
        if self.flow.request.is_http2 and self.client_state == self.state_stream_request_body:
            yield from self._end_response()

    def make_server_connection(self) -> layer.CommandGenerator[bool]:
        """Get a connection to the origin, and log the request with the outcome. This replaces mitmproxy's whole."""
        exchange = exchange_of(self.flow)
        assert exchange
        assert exchange.admitted, "only a request that every addon let pass may leave"
        if not (yield from self._connect(exchange)):
            return False
        if self.context.server.alpn != b"h2":
            # An HTTP/1 origin has no way to say that it did not accept a request.
            self._copy.discard()
        self._session.gate.record(exchange.attempt)
        self._session.gate.count(exchange.attempt, len(self.flow.request.raw_content or b""), 0)
        return True

    def _connect(self, exchange: Exchange) -> layer.CommandGenerator[bool]:
        request = self.flow.request
        wanted = _GetConnection((request.host, request.port), request.scheme == "https", None)
        wanted.origin_tls = exchange.origin_tls
        server, error = yield wanted
        # A request that its client gave up on in the meantime is not sent.
        if (yield from self.check_killed(True)):
            return False
        if error:
            refusal = self._session.dial_refusal
            reply = self._log_failure(exchange, refusal or Unreachable(error))
            yield from self._answer_with(reply)
            return False
        self.context.server = self.flow.server_conn = server
        has_body = request.raw_content != b""
        if request.is_http2 and server.alpn != b"h2" and has_body and "content-length" not in request.headers:
            # Without framing, an HTTP/1 origin would take the body for another request.
            request.headers["transfer-encoding"] = "chunked"
        return True

    def handle_protocol_error(
        self, event: http_events.RequestProtocolError | http_events.ResponseProtocolError
    ) -> layer.CommandGenerator[None]:
        is_uploading = self.client_state == self.state_stream_request_body
        if self.server_state == self.state_done and (
            is_uploading or isinstance(event, http_events.ResponseProtocolError)
        ):
            yield from self._stop_answered_upload(event)
        elif (
            isinstance(event, http_events.ResponseProtocolError)
            and self.server_state == self.state_wait_for_response_headers
            and self.client_state != self.state_errored
            and self.context.client.connected
            and (exchange := exchange_of(self.flow))
        ):
            yield from self._handle_missing_response(exchange, event)
        else:
            yield from super().handle_protocol_error(event)

    def _stop_answered_upload(self, event: HttpEvent) -> layer.CommandGenerator[None]:
        """One side has broken off an upload whose response is whole. That response stands."""
        self._drop()
        yield mitm.DropStream(self.stream_id)
        if isinstance(event, http_events.RequestProtocolError):
            yield mitm.SendHttp(event, self.context.server)
            return
        yield from self._end_response()
        if self.flow.request.is_http2:
            yield mitm.SendHttp(UploadNotWanted(self.stream_id), self.context.client)

    def _handle_missing_response(
        self, exchange: Exchange, event: http_events.ResponseProtocolError
    ) -> layer.CommandGenerator[None]:
        if cause := self.context.server.error:
            # In TLS 1.3 an origin turns a client down only after the handshake, when the request may have left.
            event = NotAnswered(self.stream_id)
            event.message = self._log_failure(exchange, Unreachable(cause)).body
            yield from super().handle_protocol_error(event)
        elif isinstance(event, NotAccepted) and self._copy.may_send_again(self.flow.request, event):
            yield from self._send_again(exchange)
        elif isinstance(event, NotAccepted):
            reply = self._log_failure(exchange, Unreachable(event.message))
            if self.flow.request.is_http2:
                yield from super().handle_protocol_error(event)
            else:
                yield from self._answer_with(Reply(HTTPStatus.SERVICE_UNAVAILABLE, reply.body))
        else:
            yield from self._report_lost_answer(exchange, event)

    def _send_again(self, exchange: Exchange) -> layer.CommandGenerator[None]:
        try:
            self._session.gate.refresh()
            self._session.gate.check_host(exchange.attempt)
        except Exception as error:
            yield from self._answer_with(self._log_failure(exchange, error))
            return
        if (yield from self._connect(exchange)):
            is_whole = self.client_state == self.state_done
            for event in self._copy.events(self.stream_id, self.flow.request, is_whole=is_whole):
                yield mitm.SendHttp(event, self.context.server)

    def _report_lost_answer(
        self, exchange: Exchange, event: http_events.ResponseProtocolError
    ) -> layer.CommandGenerator[None]:
        if not isinstance(event, NotAnswered):
            # mitmproxy's own words blame a reset on the client, and quote a broken answer, which may repeat a secret.
            cause = "the request was reset" if self.context.server.alpn == b"h2" else "the answer is not valid HTTP"
            event.message = f"{cause}, and {MAY_HAVE_ACTED}"
        # A connection that a change of policy cut has its row already.
        if self.context.server not in self._session.were_cut:
            self._log_failure(exchange, Unreachable(event.message))
        if isinstance(event, NotAnswered) and event.was_kept_alive:
            # Clients know what to do when a kept-alive connection closes under a request, and a 502 would hide that.
            yield commands.CloseConnection(self.context.client)
        yield from super().handle_protocol_error(event)

    def _log_failure(self, exchange: Exchange, error: Exception) -> Reply:
        # The failure has now been told, and the client's next request gets a connection of its own.
        self._session.origin_failure = self._parent.context.server.error = None
        return fail(self._session.gate, exchange.attempt, error)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, http_events.RequestData | http_events.ResponseData):
            # HTTP/2 allows an empty frame, but in HTTP/1 an empty chunk would end the body.
            if not event.data:
                return
            self._count(event)
        yield from super()._handle_event(event)
        if hasattr(self, "flow") and not self.flow.live and self.child_layer is None:
            self._session.finish(self.flow.id)
            if self.client_state == self.server_state == self.state_errored:
                # mitmproxy would keep an invalid or a killed request for as long as the client stays.
                yield mitm.DropStream(self.stream_id)

    def passthrough(self, event: events.Event) -> layer.CommandGenerator[None]:
        self._count(event)
        yield from super().passthrough(event)

    def flow_done(self) -> layer.CommandGenerator[None]:
        """After a 101, as for WebSocket, bytes are relayed as they are, and none are kept."""
        assert self.flow.response
        if self.flow.response.status_code != 101:
            self.flow.live = False
            yield mitm.DropStream(self.stream_id)
            yield from self._end_response()
            return
        self.child_layer = TCPLayer(self.context, ignore=True)
        self._handle_event = self.passthrough  # type: ignore[method-assign]
        yield from self.child_layer.handle_event(events.Start())
        yield from self._end_response()

    def _end_response(self) -> layer.CommandGenerator[None]:
        if self._has_ended_response:
            return
        self._has_ended_response = True
        if self.client_state != self.state_done:
            self._parent.let_upload_end_early(self.stream_id)
        yield mitm.SendHttp(http_events.ResponseEndOfMessage(self.stream_id), self.context.client)

    def _drop(self) -> None:
        """Ignore all that still comes for this request."""
        self.client_state = self.server_state = self.state_errored
        self.flow.live = False

    def _count(self, event: events.Event) -> None:
        if isinstance(event, http_events.RequestData) and (exchange := exchange_of(self.flow)):
            self._session.gate.count(exchange.attempt, sent=len(event.data), received=0)
        elif isinstance(event, http_events.ResponseData) and (exchange := exchange_of(self.flow)):
            self._session.gate.count(exchange.attempt, sent=0, received=len(event.data))

    def _answer_with(self, reply: Reply) -> layer.CommandGenerator[None]:
        self.flow.response = response_for(reply)
        # In this hook the secrets are taken out of the request, and mitmdump prints and saves the flow.
        yield HttpResponseHook(self.flow)
        yield from self._answer()

    def _answer(self) -> layer.CommandGenerator[None]:
        """Send the proxy's own response now. The rest of the request is read and thrown away."""
        request, response, client = self.flow.request, self.flow.response, self.context.client
        assert response
        # Close when the connection cannot be used again: a client that waits for "100 Continue" may never send the
        # body that it announced, and in a refused tunnel every later request would be refused too.
        if not request.is_http2 and ("expect" in request.headers or self._session.refusal):
            response.headers["Connection"] = "close"
        self._drop()
        yield mitm.DropStream(self.stream_id)
        yield mitm.SendHttp(http_events.ResponseHeaders(self.stream_id, response, False), client)
        if response.raw_content and request.method != "HEAD":
            yield mitm.SendHttp(http_events.ResponseData(self.stream_id, response.raw_content), client)
        if response.trailers:
            yield mitm.SendHttp(http_events.ResponseTrailers(self.stream_id, response.trailers), client)
        yield from self._end_response()
