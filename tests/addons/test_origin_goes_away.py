"""An origin that ends a connection: what it accepted is answered, and the rest is sent again or refused."""

import http.client
import json
import random
import socket
import threading

import pytest
from h2.errors import ErrorCodes

from support.boxes import Box, ask
from support.h2_peer import NO_LAST_STREAM, H2Peer, ScriptedOrigin, digest
from support.kubernetes import KubeApiServer
from support.origins import NAMES, TcpOrigin
from support.real_origins import Nginx, NodeOrigin
from support.waiting import eventually
from support.wire import read_exactly, read_head

REAL = "real-key-4f9a1c77"
BODY = random.Random(1).randbytes(3 << 20)


@pytest.fixture(scope="module")
def module_box(shared):
    """For the tests that do not read the log, as a new sandbox takes longer than most of them."""
    box = Box(shared, "goes-away")
    box.allow("**.test")
    box.key = box.key_for("origin.test")
    shared.boxes.append(box)
    return box


@pytest.fixture
def key(box):
    return box.key_for("origin.test")


@pytest.fixture
def scripted(closing, authority):
    return lambda *scripts, **settings: closing(ScriptedOrigin(authority, *scripts, **settings))


def connect(box, origin):
    return H2Peer(box.tls(origin.port, "h2"))


def outcome(client, stream):
    response = client.whole(stream)
    return (response[":status"], response.body) if response.reset is None else response.reset


@pytest.mark.parametrize("how", ["at once", "in two steps", "with an error"])
def test_accepted_requests_are_answered_and_the_others_are_sent_again(box, key, scripted, how):
    def go_away(peer):
        peer.whole(7)
        if how == "in two steps":
            peer.goaway(NO_LAST_STREAM)
            peer.ping()
        peer.goaway(3, ErrorCodes.ENHANCE_YOUR_CALM if how == "with an error" else 0)
        peer.ping()
        origin.apply(peer, 3)
        origin.apply(peer, 1)

    origin = scripted(go_away)
    bodies = {"/a": b"first", "/b": None, "/c": BODY[:40_000], "/d": None}
    with connect(box, origin) as client:
        streams = [client.request(path, body, ("x-key", key)) for path, body in bodies.items()]
        assert [outcome(client, one) for one in streams] == [("200", digest(body or b"")) for body in bodies.values()]
        eventually(lambda: origin.closed_by_proxy == 1)
        assert outcome(client, client.request("/e", None, ("x-key", key)))[0] == "200"
    assert (origin.applied_paths(), origin.connections) == ([*bodies, "/e"], 2)
    assert {request["x-key"] for request in origin.applied} == {REAL}
    assert sorted((row["path"], row["reason"]) for row in box.events(5)) == [(path, "") for path in (*bodies, "/e")]


def test_an_upload_and_a_download_go_on_long_after_the_goaway(module_box, scripted):
    def go_away(peer):
        peer.head(1)
        peer.goaway(1)
        request = peer.whole(1)
        peer.h2.send_headers(1, [(":status", "200")])
        peer.send(1, request.body)

    with connect(module_box, scripted(go_away)) as client:
        assert digest(client.whole(client.request("/", BODY)).body) == digest(BODY)


def test_requests_that_wait_for_a_free_stream_move_to_the_next_connection(module_box, scripted):
    all_are_queued = threading.Event()

    def go_away(peer):
        origin.apply(peer, 1)
        peer.whole(3)
        all_are_queued.wait()
        peer.goaway(NO_LAST_STREAM)
        origin.apply(peer, 3)

    def raise_the_limit(peer):
        peer.h2.local_settings.max_concurrent_streams = 100
        peer.h2.local_settings.acknowledge()
        origin.apply_all(peer)

    origin = scripted(go_away, raise_the_limit, max_concurrent_streams=1)
    with connect(module_box, origin) as client:
        client.whole(client.request("/"))
        streams = [client.request(f"/{number}", BODY[:number]) for number in range(5)]
        client.h2.reset_stream(streams.pop(), ErrorCodes.CANCEL)
        client.ping()
        all_are_queued.set()
        assert [outcome(client, one) for one in streams] == [("200", digest(BODY[:number])) for number in range(4)]
    assert origin.applied_paths() == ["/", "/0", "/1", "/2", "/3"]


def refuse(peer, stream):
    peer.head(stream)
    peer.h2.reset_stream(stream, ErrorCodes.REFUSED_STREAM)
    peer.flush()


def test_an_upload_that_is_refused_halfway_is_sent_again_whole(module_box, scripted):
    was_sent_again = threading.Event()

    def refuse_once(peer):
        peer.until(lambda: peer.messages[1].body)
        refuse(peer, 1)
        peer.head(3)
        was_sent_again.set()
        origin.apply(peer, 3)

    origin = scripted(refuse_once)
    with connect(module_box, origin) as client:
        stream = client.request("/", BODY[:1000], end=False)
        assert was_sent_again.wait(30)
        client.send(stream, BODY[1000:], end=False)
        client.h2.send_headers(stream, [("x-sum", "1")], end_stream=True)
        assert outcome(client, stream) == ("200", digest(BODY))
    assert [request.trailers for request in origin.applied] == [[(b"x-sum", b"1")]]


def test_a_request_that_cannot_be_sent_again_is_refused_so_that_the_client_may(box, key, scripted):
    def refuse_all(peer):
        peer.whole(1)
        refuse(peer, 1)
        for stream in (3, 5, 7, 9):
            refuse(peer, stream)
        origin.apply(peer, 11)

    origin = scripted(refuse_all)
    with connect(box, origin) as client:
        assert outcome(client, client.request("/too-large-to-keep", BODY)) == ErrorCodes.REFUSED_STREAM
        assert outcome(client, client.request("/always-refused")) == ErrorCodes.REFUSED_STREAM
        assert outcome(client, client.request("/fine"))[0] == "200"
    assert origin.applied_paths() == ["/fine"]
    refused = {row["path"] for row in box.events(5) if "did not accept" in row["reason"]}
    assert refused == {"/too-large-to-keep", "/always-refused"}


def test_a_request_that_may_have_been_applied_is_never_sent_again(box, key, scripted):
    def die(peer):
        peer.whole(1)
        peer.goaway(1, ErrorCodes.INTERNAL_ERROR)
        peer.sock.close()

    origin = scripted(die)
    with connect(box, origin) as client:
        status, body = outcome(client, client.request("/lost", b"x"))
        assert (status, b"may have acted" in body) == ("502", True)
        assert outcome(client, client.request("/next"))[0] == "200"
    assert origin.applied_paths() == ["/next"]
    assert [row["path"] for row in box.events(3) if "may have acted" in row["reason"]] == ["/lost"]


@pytest.mark.parametrize("code", [ErrorCodes.INTERNAL_ERROR, ErrorCodes.NO_ERROR])
def test_a_request_that_the_origin_resets_is_logged_and_not_sent_again(box, key, scripted, code):
    def reset(peer):
        peer.whole(1)
        peer.h2.reset_stream(1, code)
        origin.apply(peer, 3)

    origin = scripted(reset)
    with connect(box, origin) as client:
        status, body = outcome(client, client.request("/reset", b"x"))
        assert (status, b"the request was reset, and the origin may have acted" in body) == ("502", True)
        assert outcome(client, client.request("/next"))[0] == "200"
    assert origin.applied_paths() == ["/next"]
    assert [row["path"] for row in box.events(3) if "was reset" in row["reason"]] == ["/reset"]


@pytest.mark.parametrize(
    "answer", ["{}\r\n\r\n", "HTTP/1.1 302 Found\r\nLocation: /?key={}\r\n"], ids=["garbled", "cut"]
)
def test_a_broken_answer_is_logged_and_not_quoted(box, key, tls_origin, answer):
    def repeat_the_key(handler):
        handler.wfile.write(answer.format(handler.headers["X-Key"]).encode())
        handler.close_connection = True

    tls_origin.routes["/"] = repeat_the_key
    status, body = box.fetch(tls_origin.url(), "-H", f"X-Key: {key}")
    assert (status, REAL in body, "not valid HTTP" in body) == (502, False, True)
    assert sum("may have acted" in row["reason"] for row in box.events(2)) == 1


def test_many_connections_can_be_finishing_streams_at_once(box, key, closing, authority, tmp_path):
    origin = closing(NodeOrigin(tmp_path, authority))
    with connect(box, origin) as client:
        for _ in range(8):
            assert client.head(client.request("/quiet?goaway"))[":status"] == "200"
        assert box.sbx.json("daemon", "status")["connections"][box.name] == origin.open_connections() == 8
        box.rules(deny=["origin.test"])
        eventually(lambda: origin.open_connections() == 0)


def test_the_next_connection_is_looked_up_and_judged_anew(box, key, scripted, monkeypatch):
    def go_away(peer):
        peer.head(1)
        peer.goaway(1)
        origin.apply(peer, 1)

    origin = scripted(go_away)
    box.rules(deny=["127.0.0.2"])
    with connect(box, origin) as client:
        assert outcome(client, client.request("/first"))[0] == "200"
        monkeypatch.setitem(box.sbx.resolver.records, "origin.test", ["127.0.0.2"])
        assert outcome(client, client.request("/moved"))[0] == "403"
        monkeypatch.undo()
        assert outcome(client, client.request("/back"))[0] == "200"
    assert origin.applied_paths() == ["/back", "/first"]
    assert sorted((row["path"], row["verdict"]) for row in box.events(3)) == [
        ("/back", "allow"),
        ("/first", "allow"),
        ("/moved", "deny"),
    ]


def test_a_request_that_is_denied_while_it_waits_is_not_sent_again(box, key, scripted):
    def deny_and_go_away(peer):
        peer.head(1)
        box.rules('[[network]]\ndecision = "deny"\nresources = ["origin.test"]\nmethods = ["POST"]')
        peer.goaway(0)

    origin = scripted(deny_and_go_away)
    with connect(box, origin) as client:
        # The watch may cut the connection before the GOAWAY is read.
        assert outcome(client, client.request("/", b"x"))[0] in ("403", "502")
    assert origin.applied == []
    box.logged("blocked")


def test_an_answer_that_comes_before_the_end_of_the_upload_arrives(module_box, closing, authority, tmp_path):
    origin = closing(NodeOrigin(tmp_path, authority))
    with connect(module_box, origin) as client:
        response = client.whole(client.request("/early", b"more to come", end=False))
        assert (response[":status"], response.body, response.ended) == ("401", b"who are you?\n", True)
        client.until(lambda: response.reset == ErrorCodes.NO_ERROR)
    (tmp_path / "body").write_bytes(BODY * 3)
    for _ in range(10):
        done = module_box.curl("-m", "10", "-T", tmp_path / "body", origin.url("/early"))
        assert (done.stdout, done.stderr) == ("who are you?\n", "")


def test_a_client_that_says_goaway_still_gets_its_answers(module_box, closing, authority, tmp_path):
    origin = closing(NodeOrigin(tmp_path, authority))
    with connect(module_box, origin) as client:
        stream = client.request("/?delay=100", b"x")
        client.goaway(0)
        assert outcome(client, stream) == ("200", digest(b"x"))


def test_an_http1_client_sees_a_kept_alive_connection_close_as_it_would_without_a_proxy(box, key, tls_origin):
    tls_origin.routes["/hang-up"] = lambda handler: setattr(handler, "close_connection", True)
    connection = box.https(tls_origin.port)
    assert ask(connection) == (200, "hello")
    with pytest.raises(http.client.RemoteDisconnected):
        ask(connection, "POST", "/hang-up", b"x")
    assert ask(box.https(tls_origin.port), "POST", "/hang-up", b"x")[0] == 502
    assert [request.target for request in tls_origin.requests] == ["/", "/hang-up", "/hang-up"]
    assert sum("may have acted" in row["reason"] for row in box.events(5)) == 2


def test_nginx_with_a_low_limit_of_requests_stores_each_upload_once(module_box, closing, authority, tmp_path):
    nginx = closing(Nginx(tmp_path, authority, requests_per_connection=3))
    (tmp_path / "body").write_bytes(BODY[:200_000])
    upload = "-T", tmp_path / "body", "-H", f"X-Key: {module_box.key}", "-w", "%{http_code}\n"
    done = module_box.curl("--http2", "--parallel", "--parallel-max", "20", *upload, nginx.url("/[1-60]"))
    assert done.stdout.split() == ["201"] * 60, done.stderr
    assert sorted(nginx.served()) == sorted(("PUT", f"/{number}", "201", REAL) for number in range(1, 61))
    assert {path.read_bytes() for path in nginx.root.iterdir()} == {BODY[:200_000]}


def test_node_closing_its_sessions_at_random_applies_each_request_once(module_box, closing, authority, tmp_path):
    origin = closing(NodeOrigin(tmp_path, authority, settings={"maxConcurrentStreams": 4}))
    chance = random.Random(2)
    bodies = {
        f"/{number}?delay={chance.randrange(20)}{'&goaway' * (chance.random() < 0.2)}": chance.randbytes(number * 999)
        for number in range(90)
    }
    with connect(module_box, origin) as client:
        streams = [client.request(path, body) for path, body in bodies.items()]
        assert [outcome(client, one) for one in streams] == [("200", digest(body)) for body in bodies.values()]
    applied = origin.said("applied")
    assert sorted(request["path"] for request in applied) == sorted(bodies)
    assert len({request["session"] for request in applied}) > 5


def test_kubectl_loses_no_write_to_a_server_that_sheds_connections(box, closing, authority, tmp_path):
    cluster = closing(KubeApiServer(tmp_path, authority, "--goaway-chance=0.02"))
    token = box.key_for(cluster.host, value=cluster.token)
    names = [f"map-{number}" for number in range(300)]
    items = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} for name in names]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    done = cluster.kubectl(box, token, "create", "--validate=false", "-f", "-", input=manifest)
    assert (done.stderr, done.stdout.count("created")) == ("", len(names))
    assert sorted(cluster.audited("create")) == sorted(names)
    # A bad token is answered with a GOAWAY, and then the 401.
    assert "Unauthorized" in cluster.kubectl(box, "wrong", "get", "--raw", "/api").stderr
    assert {row["reason"] for row in box.events(len(names))} == {""}


@pytest.mark.parametrize("protocol", ["h2", "http/1.1"])
def test_an_answer_is_read_though_the_origin_resets_the_connection_right_behind_it(
    module_box, scripted, closing, authority, protocol
):
    def answer_over_h2(peer):
        peer.h2.increment_flow_control_window(1 << 30)
        peer.until(lambda: len(peer.messages[1].body) > 200_000)
        peer.h2.send_headers(1, [(":status", "413")], end_stream=True)
        peer.goaway(1)
        peer.sock.close()

    def answer_over_http1(sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        read_exactly(sock, 200_000)
        sock.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    def upload_over_h2():
        with connect(module_box, origin) as client:
            return outcome(client, client.request("/", BODY))[0]

    def upload_over_http1():
        with module_box.tls(origin.port) as sock:
            sock.sendall(b"PUT / HTTP/1.1\r\nHost: origin.test\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY))
            return read_head(sock).split()[1].decode()

    if protocol == "h2":
        origin, upload = scripted(*[answer_over_h2] * 15, initial_window_size=1 << 30), upload_over_h2
    else:
        origin, upload = closing(TcpOrigin(answer_over_http1, authority.server_context(*NAMES))), upload_over_http1
    assert [upload() for _ in range(15)] == ["413"] * 15
