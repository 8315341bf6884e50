"""Plain HTTP through the forward proxy."""

import socket
import threading

import pytest

from support.origins import HttpOrigin, TcpOrigin
from support.waiting import eventually
from support.wire import ask, client_hello, get, read_exactly, read_head, read_to_end, tunnel


def test_an_allowed_request_arrives_and_is_logged(proxy, origin):
    assert proxy.curl(origin.url("/a?token=hush"), "-d", "body").stdout == "hello"
    assert [(seen.method, seen.target, seen.body) for seen in origin.requests] == [("POST", "/a?token=hush", b"body")]
    row = proxy.logged("allowed", host=f"origin.test:{origin.port}")
    assert (row["sandbox_id"], row["proxy_type"], row["rule"], row["count"]) == (
        "default",
        "forward",
        "domain-allowed",
        1,
    )
    (event,) = eventually(lambda: [event for event in proxy.events() if event["bytes_received"]])
    assert (event["method"], event["path"], event["bytes_sent"], event["bytes_received"]) == ("POST", "/a", 4, 5)


def test_a_refusal_names_host_rule_and_remedy_and_nothing_leaves(proxy, origin, resolver):
    status, body = ask(proxy.connect(), get(origin.url(host="other.test"), f"other.test:{origin.port}"))
    assert status == 403
    assert "domain-blocked" in body
    remedy = f"sbx policy allow network other.test:{origin.port}"
    assert remedy in body
    assert (resolver.asked, origin.connections) == ([], 0)
    assert proxy.logged("blocked", proxy_type="forward")["reason"] == "default-deny"
    proxy(*remedy.split()[1:])
    assert proxy.curl(origin.url(host="other.test")).stdout == "hello"


def test_every_request_is_judged_and_connections_are_reused(proxy, origin):
    sock, here = proxy.connect(), f"origin.test:{origin.port}"
    for _ in range(8):
        assert ask(sock, get(origin.url(), here)) == (200, "hello")
        assert ask(sock, get(origin.url(host="other.test"), f"other.test:{origin.port}"))[0] == 403
    assert (origin.connections, len(origin.requests)) == (1, 8)
    proxy("policy", "deny", "network", "origin.test")
    assert ask(sock, get(origin.url(), here))[0] == 403
    assert len(origin.requests) == 8


def test_target_and_host_must_agree_on_every_request(proxy, origin):
    proxy("policy", "allow", "network", "other.test")
    here = f"origin.test:{origin.port}"
    for sock, target in ((proxy.connect(), origin.url()), (tunnel(proxy, here), "/")):
        assert ask(sock, get(target, f"ORIGIN.test.:{origin.port}"))[0] == 200
        assert ask(sock, get(target, "other.test"))[0] == 403
        assert ask(sock, get(target, "origin.test:1"))[0] == 403
        assert ask(sock, get(target, here, "Host: other.test\r\n"))[0] == 403
    assert ask(sock, get(origin.url(host="other.test"), here))[0] == 403
    assert len(origin.requests) == 2
    assert proxy.logged("blocked", rule="host-mismatch", proxy_type="forward")
    assert not proxy.rows("allowed", proxy_type="forward-bypass")


def test_paths_arrive_byte_for_byte_and_proxy_headers_do_not(proxy, origin):
    extra = "Proxy-Connection: keep-alive\r\nUpgrade: h2c\r\nConnection: Upgrade\r\n"
    paths = ["/@scope%2fname", "/a/../b//c?x=%2F&y", "/%41;v=1"]
    sock = tunnel(proxy, f"origin.test:{origin.port}")
    for path in paths:
        assert ask(proxy.connect(), get(origin.url(path), "origin.test", extra))[0] == 200
        assert ask(sock, get(path, "origin.test", "Proxy-Authorization: Basic eDp5\r\n"))[0] == 200
    assert [seen.target for seen in origin.requests] == [path for path in paths for _ in range(2)]
    assert {name.lower() for seen in origin.requests for name in seen.headers} == {"host"}


def test_an_unreachable_origin_is_a_502_and_is_tried_again(proxy, resolver, closing):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    sock, request = proxy.connect(), get(f"http://origin.test:{port}/", "origin.test")
    status, body = ask(sock, request)
    assert status == 502
    assert "Connection refused" in body
    closing(HttpOrigin(port=port))
    assert ask(sock, request) == (200, "hello")
    resolver.records["origin.test"] = []
    assert ask(sock, request) == (
        502,
        f"Cannot reach origin.test:{port}, which policy allows: origin.test has no address\n",
    )
    assert proxy.logged("allowed", reason="unreachable: origin.test has no address")
    assert not proxy.rows("blocked")


def test_events_reach_the_client_one_by_one(proxy, origin):
    first_was_read = threading.Event()

    def events(handler):
        handler.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\ndata: 1\n\n"
        )
        handler.wfile.write(b"data: 2\n\n" if first_was_read.wait(20) else b"held back")
        handler.close_connection = True

    origin.routes["/events"] = events
    sock = proxy.connect()
    sock.sendall(get(origin.url("/events"), "origin.test").encode())
    read_head(sock)
    assert read_exactly(sock, 9) == b"data: 1\n\n"
    first_was_read.set()
    assert read_to_end(sock) == b"data: 2\n\n"


def test_an_upload_reaches_the_origin_before_it_ends(proxy, closing):
    def answer_early(sock):
        read_head(sock)
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n" + read_exactly(sock, 5))
        read_to_end(sock)

    port = closing(TcpOrigin(answer_early)).port
    head = f"PUT http://origin.test:{port}/ HTTP/1.1\r\nHost: origin.test\r\nContent-Length: {2 << 30}\r\n\r\n"
    assert ask(proxy.connect(), head + "start") == (200, "start")


def test_a_refusal_does_not_wait_for_the_upload(proxy, origin):
    head = f"PUT {origin.url(host='other.test')} HTTP/1.1\r\nHost: other.test\r\nContent-Length: {2 << 30}\r\n"
    assert ask(proxy.connect(), head + "\r\nstart")[0] == 403
    sock = proxy.connect()
    sock.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
    assert read_head(sock).startswith(b"HTTP/1.1 403")


def test_interim_responses_do_not_end_a_request(proxy, origin):
    def hints(handler):
        handler.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
        handler.reply(b"page")

    origin.routes["/"] = hints
    assert proxy.curl(origin.url(), origin.url()).stdout == "pagepage"


def test_websocket_frames_pass_both_ways_even_with_the_101(proxy, closing):
    def upgrade(sock):
        read_head(sock)
        sock.sendall(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n\x81\x02hi")
        sock.sendall(read_exactly(sock, 8))
        read_to_end(sock)

    port = closing(TcpOrigin(upgrade)).port
    extra = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a2V5\r\n"
    socks = {f"http://origin.test:{port}/": proxy.connect(), "/": tunnel(proxy, f"origin.test:{port}")}
    for target, sock in socks.items():
        sock.sendall(get(target, "origin.test", extra).encode())
        assert read_head(sock).startswith(b"HTTP/1.1 101")
        assert read_exactly(sock, 4) == b"\x81\x02hi"
        sock.sendall(b"\x81\x82\0\0\0\0yo")
        assert read_exactly(sock, 8) == b"\x81\x82\0\0\0\0yo"
    proxy("policy", "deny", "network", "origin.test")
    assert [read_to_end(sock) for sock in socks.values()] == [b"", b""]


def test_control_characters_never_reach_the_terminal(proxy, origin):
    for request in (
        get("/", "origin.test\x1b[2J"),
        get(origin.url("/\x1b]0;x\x07"), "origin.test"),
        get(origin.url(), "\x1b[31m\x9b"),
    ):
        assert ask(proxy.connect(), request)[0] in (400, 403)
    proxy.stop()
    shown = proxy("policy", "log", "--wide").stdout + proxy("policy", "log", "--events").stdout + proxy.output()
    assert r"\x1b" in shown
    assert shown.replace("\n", "").isprintable()


def test_trailers_do_not_break_a_request_or_its_answer(proxy, closing):
    chunked = "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nX-Sum: 1\r\n\r\n"
    seen = []

    def serve(sock):
        seen.extend((read_head(sock), read_head(sock)))
        sock.sendall(f"HTTP/1.1 200 OK\r\n{chunked}".encode())

    target = f"origin.test:{closing(TcpOrigin(serve)).port}"
    assert ask(proxy.connect(), f"POST http://{target}/ HTTP/1.1\r\nHost: {target}\r\n{chunked}") == (200, "ok")
    assert seen[1] == b"2\r\nok\r\n0\r\n\r\n"


@pytest.mark.parametrize("start", [b"\x05\x01\x00", client_hello("localhost")], ids=["socks", "tls"])
def test_a_client_with_the_wrong_kind_of_proxy_url_is_told_at_once(proxy, start):
    status, body = ask(proxy.connect(), start)
    assert (status, "http://" in body) == (400, True)
    assert proxy.logged("blocked", rule="bad-request", host="<unreadable>:80", count=1)
