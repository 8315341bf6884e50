"""Reading and writing HTTP/2's DATA frames in bulk.

Most peers use frames of 16 KiB. Taken one at a time, each would pass through h2's state machines and all of
mitmproxy's layers, which costs several times more than the encryption does.
"""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Iterator

from h2.frame_buffer import FrameBuffer
from hyperframe.frame import ContinuationFrame, DataFrame, Frame, HeadersFrame, PushPromiseFrame

# The length's three bytes and the type's one, the flags, and the stream.
_HEADER = struct.Struct("!IBI")
_END_STREAM, _END_HEADERS, _PADDED = 0x1, 0x4, 0x8
_STREAM_ID_MASK = 0x7FFFFFFF
_HEADER_BLOCK_TYPES = (HeadersFrame.type, PushPromiseFrame.type, ContinuationFrame.type)
_CLIENT_PREFACE_BYTES = 24


class JoiningFrameBuffer:
    """A stand-in for h2's `FrameBuffer` that gives each run of one stream's DATA frames as a single frame.

    A payload is given as it arrives, without waiting for the end of its frame. All other frames, and any DATA frame
    that is padded or not allowed, are left to h2's own buffer to parse or reject.
    """

    def __init__(self, *, server: bool) -> None:
        self.max_frame_size = 0
        self._stock = FrameBuffer(server=server)
        self._unread: deque[bytes] = deque()
        self._partial_header = b""
        self._in_header_block = False
        # Of the frame being read: the bytes still to come, and its stream, or 0 if the frame is left to h2.
        self._remaining = _CLIENT_PREFACE_BYTES if server else 0
        self._stream_id = 0
        self._ends_stream = False

    def add_data(self, data: bytes) -> None:
        self._unread.append(data)

    def __iter__(self) -> Iterator[Frame]:
        self._stock.max_frame_size = self.max_frame_size
        while self._unread:
            data, self._partial_header = self._partial_header + self._unread.popleft(), b""
            yield from self._frames_in(memoryview(data))

    def _frames_in(self, data: memoryview) -> Iterator[Frame]:
        run: list[memoryview] = []
        position, size = 0, len(data)
        while position < size:
            start = position
            if not self._remaining:
                if size - position < _HEADER.size:
                    self._partial_header = bytes(data[position:])
                    break
                previous = self._stream_id
                self._begin_frame(*_HEADER.unpack_from(data, position))
                position += _HEADER.size
                if run and self._stream_id != previous:
                    yield _joined(previous, run)
            end = min(position + self._remaining, size)
            self._remaining -= end - position
            if self._stream_id:
                run.append(data[position:end])
                if self._ends_stream and not self._remaining:
                    yield _joined(self._stream_id, run, flags=("END_STREAM",))
            else:
                self._stock.add_data(bytes(data[start:end]))
                yield from self._stock
            position = end
        if run:
            yield _joined(self._stream_id, run)

    def _begin_frame(self, length_and_type: int, flags: int, stream_id: int) -> None:
        length, kind = divmod(length_and_type, 256)
        is_plain_data = kind == DataFrame.type and not flags & _PADDED and length <= self.max_frame_size
        self._remaining = length
        self._stream_id = stream_id & _STREAM_ID_MASK if is_plain_data and not self._in_header_block else 0
        self._ends_stream = bool(flags & _END_STREAM)
        if kind in _HEADER_BLOCK_TYPES:
            self._in_header_block = not flags & _END_HEADERS


def _joined(stream_id: int, run: list[memoryview], flags: tuple[str, ...] = ()) -> DataFrame:
    """One frame with all the payloads of `run`, which is left empty."""
    frame = DataFrame(stream_id, b"".join(run), flags=flags)
    run.clear()
    return frame


def write_data_frames(output: bytearray, stream_id: int, data: memoryview, frame_size: int) -> None:
    """Append `data`, whose length is a multiple of `frame_size`, as DATA frames."""
    header = _HEADER.pack(frame_size * 256, 0, stream_id)
    for start in range(0, len(data), frame_size):
        output += header
        output += data[start : start + frame_size]
