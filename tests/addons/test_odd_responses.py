"""HTTP/2 responses that some real client accepts and h2 does not. What reaches our client must be strictly valid."""

import pytest
from h2.errors import ErrorCodes

from support.boxes import Box
from support.h2_peer import H2Peer, ScriptedOrigin
from support.waiting import eventually
from support.wire import read_head

# What the origin sends after its status, and what the client must get.
HEADERS = {
    "blanks around a value": ([("x-a", "one "), ("x-b", "\t two\t"), ("x-c", " ")], ["x-a:one", "x-b:two", "x-c:"]),
    "bytes that are not ASCII": ([("x-a", "caf\u00e9")], ["x-a:caf\u00e9"]),
    "a capital letter": ([("X-A", "1")], ["x-a:1"]),
    "a line break": ([("x-a", "1\r\nset-cookie: a=b"), ("x-b", "1\n"), ("x-c", "kept")], ["x-c:kept"]),
    "a control character": ([("x-a", "1\0"), ("x-b", "\x7f")], []),
    "an invalid name": ([("x a", "1"), ("x(a)", "1"), ("x:a", "1"), ("x\r\ny", "1"), ("", "1")], []),
    "HTTP/1's own": ([("connection", "close"), ("transfer-encoding", "chunked"), ("keep-alive", "5"), ("te", "x")], []),
    "a padded length": ([("content-length", "005 ")], ["content-length:5"]),
    "a repeated length": ([("content-length", "5"), ("content-length", "5")], ["content-length:5"]),
    "two lengths": ([("content-length", "5"), ("content-length", "0")], []),
    "a length that is no number": ([("content-length", "+5")], []),
    "100 KB of them": ([("x-a", "a" * 20_000)] * 5, ["x-a:" + "a" * 20_000] * 5),
}


@pytest.fixture(scope="module")
def box(shared):
    box = Box(shared, "odd-responses")
    box.allow("**.test")
    box.key_for("origin.test")
    shared.boxes.append(box)
    return box


@pytest.fixture
def answering(closing, authority):
    """Makes an origin that gives the first request this answer, and applies the second."""

    def make(fields, body=b"hello", status="200", trailers=None):
        def script(peer):
            peer.whole(1)
            peer.h2.send_headers(1, [(":status", status), *fields])
            peer.send(1, body, end=not trailers)
            if trailers:
                peer.h2.send_headers(1, trailers, end_stream=True)
            origin.apply(peer, 3)

        origin = closing(ScriptedOrigin(authority, script))
        return origin

    return make


def fetch(box, origin):
    """The first response. The connection to the origin must outlive it."""
    with H2Peer(box.tls(origin.port, "h2")) as client:
        response = client.whole(client.request())
        assert client.whole(client.request())[":status"] == "200"
    assert origin.connections == 1
    return response


@pytest.mark.parametrize("case", HEADERS)
def test_a_header_is_mended_or_dropped(box, answering, case):
    sent, wanted = HEADERS[case]
    response = fetch(box, answering(sent))
    assert [b":".join(field).decode() for field in response.fields] == [":status:200", *wanted]
    assert response.body == b"hello"


def test_curl_gets_the_answer_that_it_would_get_directly(box, answering, authority):
    direct = answering([("x-a", "one ")])
    url = f"https://localhost:{direct.port}/"
    assert box.sbx.run("curl", "-sS", "--cacert", authority.file, url).stdout == "hello"
    assert box.fetch(answering([("x-a", "one ")]).url()) == (200, "hello")


def test_trailers_are_mended_too(box, answering):
    response = fetch(box, answering([], trailers=[("grpc-message", "no such thing "), ("x-a", "\n")]))
    assert response.trailers == [(b"grpc-message", b"no such thing")]


def test_a_304_may_give_the_length_of_the_body_that_it_leaves_out(box, answering):
    assert box.fetch(answering([("content-length", "5")], b"", "304").url())[0] == 304


@pytest.mark.parametrize("length", ["4", "6"])
def test_a_body_of_the_wrong_length_fails_its_own_request_alone(box, answering, length):
    response = fetch(box, answering([("content-length", length)]))
    assert response.reset == ErrorCodes.INTERNAL_ERROR


def test_blanks_around_a_value_in_a_request_are_stripped(box, closing, authority):
    origin = closing(ScriptedOrigin(authority))
    with H2Peer(box.tls(origin.port, "h2")) as client:
        assert client.whole(client.request("/", None, ("x-a", "one ")))[":status"] == "200"
    assert origin.applied[0]["x-a"] == "one"


def test_an_origin_that_returns_with_only_http1_gets_one_well_framed_request(box, closing, authority):
    received = []

    def go_away(peer):
        peer.head(1)
        origin.context.set_alpn_protocols(["http/1.1"])
        origin._serve = read_http1
        peer.goaway(0)

    def read_http1(sock):
        data = b""
        while not data.endswith(b"\r\n0\r\n\r\n"):
            data += sock.recv(65536)
        received.append(data)
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    origin = closing(ScriptedOrigin(authority, go_away))
    with H2Peer(box.tls(origin.port, "h2")) as client:
        stream = client.request("/", b"", end=False)
        eventually(lambda: origin.connections == 2)
        client.h2.send_data(stream, b"")
        client.send(stream, b"GET /smuggled", end=False)
        client.h2.send_headers(stream, [("x-sum", "1")], end_stream=True)
        assert client.whole(stream).body == b"ok"
    assert received[0].partition(b"chunked\r\n\r\n")[2] == b"d\r\nGET /smuggled\r\n0\r\n\r\n"


def test_an_answered_upload_may_not_run_past_its_length(box, closing, authority):
    """An HTTP/1 origin would take the excess for a request of its own, which no rule has judged."""
    received = []

    def go_away(peer):
        origin.context.set_alpn_protocols(["http/1.1"])
        origin._serve = answer_early
        peer.goaway(0)

    def answer_early(sock):
        read_head(sock)
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no")
        received.append(sock.recv(65536))

    origin = closing(ScriptedOrigin(authority, go_away))
    with H2Peer(box.tls(origin.port, "h2")) as client:
        eventually(lambda: origin.closed_by_proxy)
        stream = client.request("/", b"", ("content-length", "1"), end=False)
        client.head(stream)
        client.send(stream, b"xDELETE / HTTP/1.1\r\n\r\n", end=False)
        assert eventually(lambda: received) == [b""]
        assert client.whole(stream).reset == ErrorCodes.PROTOCOL_ERROR
