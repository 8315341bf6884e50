"""Holding a large request body in memory once, and no longer than its request lasts.

mitmproxy keeps a held body's pieces and their join, and then sends it all at once, which copies it into the buffers of
HTTP/2, OpenSSL and the socket. The flow keeps it until the garbage collector next looks at old objects.

Retire this when mitmproxy paces what it sends of a buffered request.
"""

from __future__ import annotations

import asyncio
import io
from collections import deque
from http import HTTPStatus

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.layers import http as mitm
from mitmproxy.proxy.layers.http import _events as http_events

from ..session import session_of

# A body of more than one piece is large.
PIECE_BYTES = 256 << 10
# glibc maps a block of this size by itself, and so gives it back to the system when it is freed. Pages that are never
# written cost nothing.
_MAPPED_BLOCK_BYTES = 33 << 20
_SHORTEST_WAIT, _LONGEST_WAIT = 0.001, 0.05


class _Block:
    """A buffer for a large body, in place of mitmproxy's list of pieces. Its content is taken out without a copy."""

    def __init__(self, beginning: bytes) -> None:
        self._content = io.BytesIO(bytes(_MAPPED_BLOCK_BYTES))
        self._content.write(beginning)

    def __iadd__(self, data: bytes) -> _Block:
        self._content.write(data)
        return self

    def __len__(self) -> int:
        return self._content.tell()

    def __bytes__(self) -> bytes:
        self._content.truncate()
        return self._content.getvalue()

    def clear(self) -> None:
        self._content = io.BytesIO()


class HoldingStream(mitm.HttpStream):
    """The layer of one request, which sends a large held body a piece at a time, at the pace of the origin."""

    _holds_large_body = False

    def waits_in_http2(self) -> bool:
        """Whether data of this request is waiting for the origin's flow control."""
        raise NotImplementedError

    def paces_body(self) -> bool:
        """False while only the start of a body is held, as the rest will stream."""
        raise NotImplementedError

    def state_consume_request_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        is_data = isinstance(event, http_events.RequestData)
        if is_data and self.paces_body() and not self._holds_large_body and len(self.request_body_buf) > PIECE_BYTES:
            self._holds_large_body = True
            self.request_body_buf = _Block(bytes(self.request_body_buf))  # type: ignore[assignment]
            # The body and what follows it, and how many bytes of the body have left.
            self._unsent: deque[mitm.SendHttp] = deque()
            self._sent_bytes = 0
            self._early_end: events.Event | None = None
            self._wakeup: commands.RequestWakeup | None = None
        yield from super().state_consume_request_body(event)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._holds_large_body:
            return self._handle_paced(event)
        # Not a generator itself, which would cost each event of every request one more frame.
        given: layer.CommandGenerator[None] = super()._handle_event(event)
        return given

    def _handle_paced(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.Wakeup):
            yield from self._send_piece()
        elif isinstance(event, http_events.ResponseEndOfMessage) and self._unsent and self._is_accepted():
            # An origin that says yes before it has read the body still gets all of it.
            self._early_end = event
        elif isinstance(event, http_events.ResponseProtocolError):
            self._unsent.clear()
            if not self._early_end:
                yield from self._divert_body(super()._handle_event(event))
        else:
            yield from self._divert_body(super()._handle_event(event))
        if self._early_end and not self._unsent and self.flow.live:
            end, self._early_end = self._early_end, None
            yield from super()._handle_event(end)
        if not self.flow.live:
            self._unsent.clear()
            self.request_body_buf.clear()
            self.flow.request.data.content = None
        elif self._unsent and not self._wakeup:
            yield from self._wake_in(0)

    def _is_accepted(self) -> bool:
        return bool(self.flow.response and self.flow.response.status_code < HTTPStatus.MULTIPLE_CHOICES)

    def _divert_body(self, given: layer.CommandGenerator[None]) -> layer.CommandGenerator[None]:
        """Pass mitmproxy's commands on, and their outcomes back, but keep those that send the body."""
        outcome = None
        while True:
            try:
                command = given.send(outcome)
            except StopIteration:
                return
            outcome = None
            if isinstance(command, mitm.SendHttp) and command.connection is not self.context.client:
                if not isinstance(command.event, http_events.RequestHeaders | http_events.RequestProtocolError):
                    self._unsent.append(command)
                    continue
                self._unsent.clear()
                self._sent_bytes = 0
            elif isinstance(command, mitm.DropStream) and self._unsent:
                # The origin must not wait for the rest, nor take the next request for it.
                self._unsent.clear()
                cancel = http_events.RequestProtocolError
                yield mitm.SendHttp(
                    cancel(self.stream_id, "the upload was cut short", cancel.code), self.context.server
                )
            outcome = yield command

    def _send_piece(self) -> layer.CommandGenerator[None]:
        waited = self._wakeup.delay if self._wakeup else 0
        self._wakeup = None
        if not self.context.server.connected:
            self._unsent.clear()
        elif self._unsent and self._origin_is_behind():
            yield from self._wake_in(min(max(2 * waited, _SHORTEST_WAIT), _LONGEST_WAIT))
        elif self._unsent:
            command = self._unsent[0]
            if isinstance(command.event, http_events.RequestData) and self._sent_bytes < len(command.event.data):
                piece = command.event.data[self._sent_bytes : self._sent_bytes + PIECE_BYTES]
                self._sent_bytes += len(piece)
                yield mitm.SendHttp(http_events.RequestData(self.stream_id, piece), command.connection)
                if self._sent_bytes < len(command.event.data):
                    return
                self._unsent.popleft()
            while self._unsent:
                yield self._unsent.popleft()

    def _origin_is_behind(self) -> bool:
        session = session_of(self.context.client)
        sockets = session.handler.transports.get(self.context.server) if session else None
        writer = sockets.writer if sockets else None
        unwritten = writer.transport.get_write_buffer_size() if isinstance(writer, asyncio.StreamWriter) else 0
        return unwritten > PIECE_BYTES or self.waits_in_http2()

    def _wake_in(self, seconds: float) -> layer.CommandGenerator[None]:
        self._wakeup = commands.RequestWakeup(seconds)
        yield self._wakeup
