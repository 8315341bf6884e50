"""Reading and writing DATA frames in bulk must come to the same as h2's own way, one frame at a time."""

import random

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings
import pytest
from h2.frame_buffer import FrameBuffer
from hyperframe.frame import ContinuationFrame, DataFrame, HeadersFrame, PingFrame
from hypothesis import given
from hypothesis import strategies as st

from sbx.addons.internals.h2_frames import JoiningFrameBuffer
from sbx.addons.internals.h2_pacing import PacedH2Connection

MAX_FRAME = 40
STREAMS = st.sampled_from([1, 1, 1, 3])
PAYLOADS = st.binary(max_size=MAX_FRAME + 1)
FRAMES = st.one_of(
    st.builds(DataFrame, STREAMS, PAYLOADS),
    st.builds(DataFrame, STREAMS, PAYLOADS, flags=st.just(["END_STREAM"])),
    st.builds(DataFrame, STREAMS, PAYLOADS, pad_length=st.integers(0, 3), flags=st.just(["PADDED"])),
    st.builds(HeadersFrame, STREAMS, PAYLOADS, flags=st.sampled_from([["END_HEADERS"], ["END_HEADERS"], []])),
    st.builds(ContinuationFrame, STREAMS, PAYLOADS, flags=st.just(["END_HEADERS"])),
    st.builds(PingFrame, st.just(0)),
).map(lambda frame: frame.serialize())
DATA_ON_STREAM_ZERO = bytes([0, 0, 1, 0, 0, 0, 0, 0, 0, 7])
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def meaning(buffer, pieces):
    """Each byte of data, each end of a stream and each other frame, in order, up to any error."""
    buffer.max_frame_size, found = MAX_FRAME, []
    try:
        for piece in pieces:
            buffer.add_data(piece)
            for frame in buffer:
                if isinstance(frame, DataFrame):
                    found += [(frame.stream_id, byte) for byte in frame.data]
                    found += [(frame.stream_id, "padding")] * (frame.flow_controlled_length - len(frame.data))
                    found += [(frame.stream_id, "end")] * ("END_STREAM" in frame.flags)
                else:
                    found.append(frame.serialize())
    except h2.exceptions.ProtocolError as error:
        found.append(type(error))
    return found


@given(st.lists(st.one_of(*[FRAMES] * 9, st.just(DATA_ON_STREAM_ZERO))), st.booleans(), st.randoms())
def test_frames_mean_the_same_however_they_are_cut(frames, server, chance):
    wire = PREFACE * server + b"".join(frames)
    cuts = sorted(chance.randint(0, len(wire)) for _ in range(chance.randint(0, 12)))
    pieces = [wire[start:end] for start, end in zip([0, *cuts], [*cuts, len(wire)], strict=True)]
    assert meaning(JoiningFrameBuffer(server=server), pieces) == meaning(FrameBuffer(server=server), [wire])


def test_a_run_of_frames_is_given_as_one():
    buffer = JoiningFrameBuffer(server=False)
    buffer.max_frame_size = MAX_FRAME
    buffer.add_data(DataFrame(1, b"ab").serialize() * 3)
    assert [frame.data for frame in buffer] == [b"ababab"]


@pytest.mark.parametrize("seed", range(20))
def test_a_body_arrives_whole_at_a_strict_peer_whose_windows_change(seed):
    chance = random.Random(seed)
    ours = PacedH2Connection(h2.config.H2Configuration(client_side=True))
    peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    ours.initiate_connection()
    peer.initiate_connection()
    ours.send_headers(1, [(":method", "PUT"), (":scheme", "https"), (":authority", "a"), (":path", "/")])
    chunks = [chance.randbytes(chance.choice([0, 1, 16383, 16384, 32768, 65535, 150_000])) for _ in range(6)]
    for chunk in chunks:
        ours.send_data(1, chunk)
    ours.end_stream(1)
    received, ended = b"", False
    for _ in range(1000):
        for event in peer.receive_data(ours.data_to_send()):
            if isinstance(event, h2.events.DataReceived):
                received += event.data
                peer.acknowledge_received_data(event.flow_controlled_length, 1)
            ended |= isinstance(event, h2.events.StreamEnded)
        if not ended and chance.random() < 0.3:
            peer.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: chance.choice([5000, 65535, 1 << 20])})
        ours.receive_data(peer.data_to_send())
    assert (received == b"".join(chunks), ended) == (True, True)
