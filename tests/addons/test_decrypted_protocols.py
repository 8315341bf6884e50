"""HTTP/2, gRPC, server-sent events and WebSocket through decryption, each with a secret to inject."""

import hashlib
import queue
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import h2.connection
import h2.events
import pytest
import websockets.sync.client
import websockets.sync.server

from support.boxes import ask
from support.h2_origin import H2Origin
from support.origins import NAMES, TcpOrigin, echo
from support.waiting import eventually

REAL = "real-key-4f9a1c77"


@pytest.fixture
def key(box):
    return box.key_for("origin.test")


def test_one_upstream_connection_serves_many_requests(box, key, tls_origin):
    connection = box.https(tls_origin.port)
    assert [ask(connection, "POST", "/", b"x", X_Key=key) for _ in range(20)] == [(200, "hello")] * 20
    assert tls_origin.connections == 1


def test_a_client_goes_on_after_the_origin_closes_its_connection(box, key, tls_origin):
    tls_origin.routes["/last"] = lambda handler: handler.reply(b"bye", Connection="close")
    done = box.curl("-H", f"X-Key: {key}", tls_origin.url("/last"), tls_origin.url())
    assert done.stdout == "byehello"
    assert [request.headers["X-Key"] for request in tls_origin.requests] == [REAL] * 2


def test_http2_is_spoken_on_both_sides_over_one_connection(box, key, closing, authority):
    origin = closing(H2Origin(authority))
    done = box.curl("--http2", "--parallel", "-H", f"X-Key: {key}", "-w", "v%{http_version}\n", origin.url("/[1-30]"))
    assert (done.stdout.split().count("v2"), done.stdout.split().count("0")) == (30, 30)
    assert ({request["x-key"] for request in origin.requests}, origin.connections) == ({REAL}, 1)


def test_a_refused_http2_stream_leaves_the_others_alone(box, key, closing, authority, tmp_path):
    origin = closing(H2Origin(authority))
    box.sbx("policy", "deny", "network", "origin.test", "--method", "POST", "--path", "/2", "--sandbox", box.name)
    (tmp_path / "body").write_bytes(bytes(3 << 20))
    upload = ("--data-binary", f"@{tmp_path}/body", "-o", f"{tmp_path}/#1")
    done = box.curl("-v", "--http2", *upload, "-w", "%{http_code} ", origin.url("/[1-3]"))
    assert done.stdout.split() == ["200", "403", "200"], done.stderr
    assert [request[":path"] for request in origin.requests] == ["/1", "/3"]
    assert (tmp_path / "3").read_text() == f"{3 << 20}\n"


def test_a_refused_http2_upload_may_end_short_of_its_length(box, key, closing, authority):
    origin = closing(H2Origin(authority))
    box.sbx("policy", "deny", "network", "origin.test", "--method", "POST", "--sandbox", box.name)
    peer = h2.connection.H2Connection()
    peer.initiate_connection()

    def status(stream, method, *headers):
        head = [(":method", method), (":scheme", "https"), (":authority", "origin.test"), (":path", "/"), *headers]
        peer.send_headers(stream, head, end_stream=not headers)
        while True:
            sock.sendall(peer.data_to_send())
            data = sock.recv(65536)
            assert data
            for event in peer.receive_data(data):
                if isinstance(event, h2.events.ResponseReceived):
                    return dict(event.headers)[b":status"]

    with box.tls(origin.port, "h2") as sock:
        assert status(1, "POST", ("content-length", "1000")) == b"403"
        peer.send_data(1, b"short", end_stream=True)
        assert status(3, "GET") == b"200"


@pytest.fixture
def grpc_channel(box, key, authority):
    def whoami(_request, context):
        context.set_trailing_metadata([("x-trailer", "arrived")])
        return dict(context.invocation_metadata())["authorization"].encode()

    def missing(_request, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")

    methods = {
        "Whoami": grpc.unary_unary_rpc_method_handler(whoami),
        "Missing": grpc.unary_unary_rpc_method_handler(missing),
        "Echo": grpc.stream_stream_rpc_method_handler(lambda requests, _context: requests),
    }
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("test.Origin", methods)])
    leaf = authority.issue(*NAMES)
    identity = (leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes())
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([identity]))
    server.start()
    with open(box.env["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"], "rb") as roots:
        credentials = grpc.ssl_channel_credentials(roots.read())
    with grpc.secure_channel(
        f"origin.test:{port}", credentials, [("grpc.http_proxy", box.env["HTTPS_PROXY"])]
    ) as channel:
        yield channel
    server.stop(0).wait()


def test_grpc_delivers_its_status_and_trailers(grpc_channel, key):
    whoami = grpc_channel.unary_unary("/test.Origin/Whoami")
    answer, call = whoami.with_call(b"", metadata=[("authorization", f"Bearer {key}")], timeout=60)
    assert (answer.decode(), call.code()) == (f"Bearer {REAL}", grpc.StatusCode.OK)
    assert dict(call.trailing_metadata())["x-trailer"] == "arrived"
    with pytest.raises(grpc.RpcError) as failure:
        grpc_channel.unary_unary("/test.Origin/Missing")(b"", timeout=60)
    assert (failure.value.code(), failure.value.details()) == (grpc.StatusCode.NOT_FOUND, "no such thing")


def test_grpc_streams_in_both_directions_at_once(grpc_channel):
    outgoing = queue.Queue()
    answers = grpc_channel.stream_stream("/test.Origin/Echo")(iter(outgoing.get, None), timeout=60)
    for message in (b"one", random.Random(1).randbytes(3 << 20), b"three"):
        outgoing.put(message)
        assert next(answers) == message
    outgoing.put(None)
    assert (list(answers), answers.code()) == ([], grpc.StatusCode.OK)


@pytest.mark.parametrize("chunked", [True, False], ids=["chunked", "until-close"])
def test_the_client_reads_an_event_before_the_origin_sends_the_next(box, key, tls_origin, chunked):
    first_was_read = threading.Event()

    def events(handler):
        framing = b"Transfer-Encoding: chunked" if chunked else b"Connection: close"
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n%s\r\n\r\n" % framing)
        for event in (b"data: 1\n", b"data: 2\n", b""):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(event), event) if chunked else event)
            first_was_read.wait()
        handler.close_connection = True

    tls_origin.routes["/events"] = events
    connection = box.https(tls_origin.port)
    connection.request("GET", "/events", headers={"X-Key": key})
    response = connection.getresponse()
    assert response.readline() == b"data: 1\n"
    first_was_read.set()
    assert response.read() == b"data: 2\n"


def test_websocket_frames_pass_both_ways(box, key, authority):
    def greet_and_echo(socket):
        socket.send(socket.request.headers["Authorization"])
        for message in socket:
            socket.send(message)

    context = authority.server_context(*NAMES)
    with websockets.sync.server.serve(greet_and_echo, "127.0.0.1", 0, ssl=context, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with websockets.sync.client.connect(
            f"wss://origin.test:{server.socket.getsockname()[1]}/",
            ssl=box.tls_context(),
            proxy=box.env["HTTPS_PROXY"],
            additional_headers={"Authorization": f"Bearer {key}"},
            max_size=None,
            open_timeout=60,
        ) as client:
            assert client.recv(60) == f"Bearer {REAL}"
            for message in (key, random.Random(1).randbytes(2 << 20)):
                client.send(message)
                assert client.recv(60) == message


def test_a_frame_in_the_same_write_as_the_101_is_not_lost(box, key, closing, authority):
    upgrade, frame = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n", b"\x81\x02hi"

    def switch(sock):
        sock.recv(65536)
        sock.sendall(b"HTTP/1.1 101 Switching Protocols\r\n" + upgrade + frame)
        echo(sock)

    origin = closing(TcpOrigin(switch, authority.server_context(*NAMES)))
    with box.tls(origin.port) as sock, sock.makefile("rb") as incoming:
        sock.sendall(b"GET / HTTP/1.1\r\nHost: origin.test\r\n" + upgrade)
        head = b"".join(iter(incoming.readline, b"\r\n"))
        assert head.startswith(b"HTTP/1.1 101")
        assert incoming.read(len(frame)) == frame
        sock.sendall(b"\x81\x80mask")
        assert incoming.read(6) == b"\x81\x80mask"


def test_large_bodies_arrive_whole(box, key, tls_origin):
    body = random.Random(1).randbytes(8 << 20)
    tls_origin.routes["/echo"] = lambda handler: handler.reply(handler.body)
    connection = box.https(tls_origin.port)
    connection.request("PUT", "/echo", iter([body[:1000], body[1000:]]), {"X-Key": key})
    assert hashlib.sha256(connection.getresponse().read()).digest() == hashlib.sha256(body).digest()


def stalls_early(progress):
    """Wait until a sender stops making progress. It must have been stopped long before the end of its gigabyte."""

    def is_still():
        before = progress()
        time.sleep(0.4)
        return before > 0 and progress() == before

    eventually(is_still, 120)
    return progress() < 128


def test_a_client_that_does_not_read_holds_the_origin_back(box, key, tls_origin):
    megabytes = []

    def flood(handler):
        handler.reply(b"", **{"Content-Length": 1 << 30})
        while len(megabytes) < 1024:
            megabytes.append(handler.wfile.write(bytes(1 << 20)))

    tls_origin.routes["/flood"] = flood
    with box.tls(tls_origin.port) as sock:
        sock.sendall(b"GET /flood HTTP/1.1\r\nHost: origin.test\r\n\r\n")
        assert stalls_early(lambda: len(megabytes))


def test_a_grpc_client_that_does_not_read_is_held_back_in_turn(grpc_channel):
    megabytes = []

    def flood():
        while len(megabytes) < 1024:
            megabytes.append(1)
            yield bytes(1 << 20)

    call = grpc_channel.stream_stream("/test.Origin/Echo")(flood(), timeout=150)
    assert stalls_early(lambda: len(megabytes))
    call.cancel()
