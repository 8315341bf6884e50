"""A connection that stays open keeps nothing of the requests that have ended, however they ended."""

import re
import signal
import sys

from h2.errors import ErrorCodes

from support.boxes import Box
from support.h2_peer import H2Peer, ScriptedOrigin
from support.waiting import eventually

# A daemon that says, on a signal, how many requests it still has in memory.
COUNTING = """
import gc, os, signal
from sbx.cli.main import main

def count(*_):
    gc.collect()
    os.write(1, b"requests kept: %d\\n" % sum(type(one).__name__ == "HTTPFlow" for one in gc.get_objects()))

signal.signal(signal.SIGUSR2, count)
main()
"""
ROUNDS = 10


def test_answered_refused_cancelled_and_invalid_requests_are_forgotten(sbx, closing, authority):
    box = Box(sbx, "box")
    box.allow("origin.test", "localhost")
    box.rules('[[network]]\ndecision = "deny"\nresources = ["origin.test"]\nmethods = ["DELETE"]')
    sbx.start("--upstream-ca", authority.file, program=[sys.executable, "-c", COUNTING])

    def send(method="GET", scheme="https"):
        stream = client.h2.get_next_available_stream_id()
        head = [(":method", method), (":scheme", scheme), (":authority", "origin.test"), (":path", "/")]
        client.h2.send_headers(stream, head, end_stream=True)
        return stream

    with H2Peer(box.tls(closing(ScriptedOrigin(authority)).port, "h2")) as client:
        for _ in range(ROUNDS):
            client.h2.reset_stream(send(), ErrorCodes.CANCEL)
            streams = send(), send("DELETE"), send(scheme="ftp")
            assert [client.whole(stream)[":status"] for stream in streams] == ["200", "403", "400"]
        sbx.daemon.send_signal(signal.SIGUSR2)
        kept = eventually(lambda: re.search(r"requests kept: (\d+)", sbx.output()))[1]
    # The latest request is remembered as the one that may dial, and so is the CONNECT.
    assert int(kept) <= 2
