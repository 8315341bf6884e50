"""HTTP/1 responses that curl accepts and mitmproxy does not. A write that was applied must not seem to have failed."""

import pytest

from support.boxes import Box
from support.origins import NAMES, TcpOrigin
from support.wire import read_exactly, read_head

CHUNKS = b"5\r\nhello\r\n0\r\n\r\n"
CHUNKED, LENGTH = "Transfer-Encoding: chunked", "Content-Length: 5"
# The status, the headers that the origin sends, its body, and the headers that the client must get.
ANSWERS = {
    "a chunked 204": (204, [CHUNKED], b"", []),
    "a repeated length": (200, [LENGTH, LENGTH], b"hello", [LENGTH]),
    "a list of lengths": (200, ["Content-Length: 5, 5"], b"hello", [LENGTH]),
    "a padded length": (200, ["Content-Length: 005"], b"hello", [LENGTH]),
    "a length beside chunks": (200, ["Content-Length: 3", CHUNKED], CHUNKS, [CHUNKED]),
    "chunked twice": (200, [CHUNKED, CHUNKED], CHUNKS, [CHUNKED]),
    "a blank before the colon": (200, ["X-A : 1", LENGTH], b"hello", ["X-A: 1", LENGTH]),
    "an invalid name": (200, ["X A: 1", "X(a): 1", LENGTH], b"hello", [LENGTH]),
}


@pytest.fixture(scope="module")
def box(shared):
    box = Box(shared, "odd-http1-responses")
    box.allow("**.test")
    box.key_for("origin.test")
    shared.boxes.append(box)
    return box


@pytest.fixture
def answering(closing, authority):
    def make(status, headers, body):
        def answer(sock):
            while read_head(sock):
                sock.sendall(head(status, headers) + body)

        return closing(TcpOrigin(answer, authority.server_context(*NAMES)))

    return make


def head(status, headers):
    return "\r\n".join([f"HTTP/1.1 {status} Done", *headers, "", ""]).encode()


@pytest.mark.parametrize("case", ANSWERS)
def test_it_arrives_with_one_clear_framing_and_the_connection_goes_on(box, answering, authority, case):
    status, sent, body, wanted = ANSWERS[case]
    origin = answering(status, sent, body)
    with box.tls(origin.port) as sock:
        for _ in range(2):
            sock.sendall(b"DELETE / HTTP/1.1\r\nHost: origin.test\r\n\r\n")
            assert read_head(sock) == head(status, wanted)
            assert read_exactly(sock, len(body)) == body
    assert origin.connections == 1
    direct = "curl", "-sS", "-m", "10", "-w", "%{http_code}", "--cacert", authority.file
    assert box.sbx.run(*direct, f"https://localhost:{origin.port}/").stdout.endswith(str(status))


@pytest.mark.parametrize("headers", [[LENGTH, "Content-Length: 4"], ["Content-Length: five"]])
def test_a_length_that_is_in_doubt_is_still_refused(box, answering, headers):
    assert box.fetch(f"https://origin.test:{answering(200, headers, b'hello').port}/")[0] == 502
