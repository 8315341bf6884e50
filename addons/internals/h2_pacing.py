"""HTTP/2 flow control from end to end, on a connection that moves data in bulk and outlives a GOAWAY.

mitmproxy offers each stream a 2 GiB window and acknowledges data at once, so whatever a slow reader has not taken
piles up in memory. Here the window is small, and data is acknowledged only once the other side has taken it.

Retire the pacing when mitmproxy ties its acknowledgements to the pace of the other side. The large window came with
https://github.com/mitmproxy/mitmproxy/pull/7317.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import h2.config
import h2.events
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import InvalidBodyLengthError
from h2.stream import StreamState
from hyperframe.frame import DataFrame, Frame, GoAwayFrame, RstStreamFrame
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection, SendH2Data

from .h2_frames import JoiningFrameBuffer, write_data_frames
from .h2_headers import TidyingDecoder
from .log_malformed import MAX_HEAD

STREAM_WINDOW = 2 << 20
# The first half of a ping's data. The second is the id of the stream to reset when it is answered.
_STOP_PING = b"stop"
_STATUSES_WITHOUT_BODY = (b"204", b"304")
# An attribute that we give h2's stream, so that it is forgotten with it.
_MAY_END_SHORT = "sbx_may_end_short"


@dataclass
class GoingAway(h2.events.Event):
    """The event for a peer's GOAWAY. Unlike after h2's `ConnectionTerminated`, the open streams can go on."""

    last_stream_id: int
    error_code: int


class PacedH2Connection(BufferedH2Connection):
    """An HTTP/2 connection that holds its acknowledgements back. `owed` counts their bytes for each stream."""

    def __init__(self, config: h2.config.H2Configuration) -> None:
        super().__init__(config)
        self.local_settings.initial_window_size = STREAM_WINDOW
        self.local_settings.max_header_list_size = MAX_HEAD
        self.local_settings.acknowledge()
        self.decoder = TidyingDecoder(MAX_HEAD, responses=config.client_side)
        self.incoming_buffer = JoiningFrameBuffer(server=not config.client_side)  # type: ignore[assignment]
        self.owed: Counter[int] = Counter()
        self._unwanted: set[int] = set()

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        self.owed[stream_id] += acknowledged_size

    def acknowledge_flowing(self, is_backed_up: Callable[[int], bool]) -> bytes:
        """Acknowledge the data of each stream that is flowing, and give the frames to send."""
        for stream_id in [stream_id for stream_id in self.owed if not is_backed_up(stream_id)]:
            super().acknowledge_received_data(self.owed.pop(stream_id), stream_id)
        return self.data_to_send()

    def let_end_short(self, stream_id: int) -> None:
        """Let a body end short of its `Content-Length`, as curl's upload does once it has been answered.

        It must still not run past it: an HTTP/1 origin would take the excess for a request, which was never judged.
        """
        if stream := self.streams.get(stream_id):
            setattr(stream, _MAY_END_SHORT, True)

    def stop_receiving(self, stream_id: int) -> None:
        """Ask the peer to send no more on a stream that we have ended, once it has read our last bytes.

        curl drops a response that it reads together with a reset, so the reset waits for the answer to a ping.
        """
        if self.stream_buffers.get(stream_id):
            self._unwanted.add(stream_id)
        elif self._is_answered_upload(stream_id):
            self.ping(_STOP_PING + stream_id.to_bytes(4))

    def abandon(self, stream_id: int) -> None:
        """Close a stream that the peer has ignored. It is not told, as a reset of an unknown stream is an error."""
        self.stream_buffers.pop(stream_id, None)
        self.stream_trailers.pop(stream_id, None)
        if (stream := self.streams.get(stream_id)) and stream.open:
            stream.reset_stream(ErrorCodes.CANCEL)

    def send_data(self, stream_id: int, data: Any, end_stream: bool = False, pad_length: None = None) -> None:
        """Send what the windows allow, and keep the rest for `stream_window_updated`."""
        self.stream_buffers[stream_id].append(SendH2Data(data, end_stream))
        self.stream_window_updated(stream_id)

    def stream_window_updated(self, stream_id: int) -> bool:
        """Send what is waiting, as far as the windows allow. True if anything was sent."""
        stream, waiting = self.streams.get(stream_id), self.stream_buffers.get(stream_id)
        if not (waiting and stream and stream.open):
            self.stream_buffers.pop(stream_id, None)
            return False
        sent_any = False
        while waiting:
            data, end_stream = waiting[0]
            # A peer's new settings can take a window below zero.
            window = max(self.local_flow_control_window(stream_id), 0)
            if len(data) > window:
                if window:
                    view = memoryview(data)
                    self._send_frames(stream_id, view[:window], end_stream=False)
                    waiting[0] = SendH2Data(view[window:], end_stream)  # type: ignore[arg-type]
                return sent_any or bool(window)
            self._send_frames(stream_id, memoryview(waiting.popleft().data), end_stream=end_stream)
            sent_any = True
        del self.stream_buffers[stream_id]
        if (trailers := self.stream_trailers.pop(stream_id, None)) is not None:
            self.send_headers(stream_id, trailers, end_stream=True)
        if stream_id in self._unwanted:
            self._unwanted.remove(stream_id)
            self.stop_receiving(stream_id)
        return True

    def _send_frames(self, stream_id: int, data: memoryview, *, end_stream: bool) -> None:
        """Only the last frame goes through h2, which checks the stream's state and ends it."""
        frame_size = self.max_outbound_frame_size
        if bulk := max(len(data) - 1, 0) // frame_size * frame_size:
            write_data_frames(self._data_to_send, stream_id, data[:bulk], frame_size)
            self.outbound_flow_control_window -= bulk
            self.streams[stream_id].outbound_flow_control_window -= bulk
        H2Connection.send_data(self, stream_id, bytes(data[bulk:]), end_stream)

    def _is_answered_upload(self, stream_id: int) -> bool:
        stream = None if self.config.client_side else self.streams.get(stream_id)
        return stream is not None and stream.state_machine.state is StreamState.HALF_CLOSED_LOCAL

    def _receive_frame(self, frame: Frame) -> list[h2.events.Event]:
        if isinstance(frame, DataFrame):
            return self._receive_data(frame)
        if isinstance(frame, GoAwayFrame):
            return [GoingAway(frame.last_stream_id, frame.error_code)]
        events = super()._receive_frame(frame)
        for event in events:
            # Such a response may give the length of the body that it leaves out.
            if isinstance(event, h2.events.ResponseReceived) and event.headers[0][1] in _STATUSES_WITHOUT_BODY:
                self.let_end_short(event.stream_id)
            elif isinstance(event, h2.events.PingAckReceived) and event.ping_data.startswith(_STOP_PING):
                stream_id = int.from_bytes(event.ping_data.removeprefix(_STOP_PING))
                if self._is_answered_upload(stream_id):
                    self.reset_stream(stream_id, ErrorCodes.NO_ERROR)
        return events

    def _receive_data(self, frame: DataFrame) -> list[h2.events.Event]:
        """Skip h2's tracing, which copies the payload. A body of the wrong length ends only its own stream."""
        if "END_STREAM" in frame.flags:
            self._prepare_for_end(frame)
        try:
            frames, events = self._receive_data_frame(frame)
        except InvalidBodyLengthError:
            self.owed[frame.stream_id] += frame.flow_controlled_length
            reset = RstStreamFrame(frame.stream_id, error_code=ErrorCodes.PROTOCOL_ERROR)
            frames, events = [reset], self._receive_rst_stream_frame(reset)[1]
        self._prepare_for_sending(frames)
        return events

    def _prepare_for_end(self, last: DataFrame) -> None:
        stream = self.streams.get(last.stream_id)
        if stream and hasattr(stream, _MAY_END_SHORT) and (announced := stream._expected_content_length):
            stream._expected_content_length = min(announced, stream._actual_content_length + len(last.data))
        if self._is_answered_upload(last.stream_id):
            # curl 7 does not notice that it has itself closed the stream until something more arrives.
            self.ping(bytes(8))
