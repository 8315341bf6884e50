"""Chaining through a company's proxy."""

import socket
import threading
from contextlib import suppress

import pytest

from support.origins import TcpOrigin, echo
from support.wire import client_hello, connect, read_exactly, read_head, read_to_end, tunnel


def pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def parent(closing):
    """Takes every name to be loopback, and refuses port 9."""

    def serve(sock):
        head = read_head(sock).decode()
        server.heads.append(head)
        method, target, _ = head.split(" ", 2)
        if target.endswith("/login"):
            sock.sendall(b"HTTP/1.1 407 Who\r\nProxy-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")
        elif method != "CONNECT":
            sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nparent")
        elif target.endswith(":9"):
            sock.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        else:
            with socket.create_connection(("127.0.0.1", int(target.rpartition(":")[2]))) as origin:
                sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=pump, args=(sock, origin), daemon=True).start()
                pump(origin, sock)

    server = closing(TcpOrigin(serve))
    server.heads = []
    return server


@pytest.fixture
def chained(sbx, parent, path_flags):
    sbx.write_policy(
        allow=["*.test", "only-there.example", "localhost", "[2001:db8::1]"], deny=["ads.test", "127.0.0.2"]
    )
    url = f"http://user:pass%40word@127.0.0.1:{parent.port}"
    return sbx.start("--upstream-proxy", url, "--upstream-bypass", "inside.test", *path_flags)


def test_every_kind_of_traffic_goes_through_the_parent(chained, parent, closing, tls_origin, origin, authority):
    assert chained.curl("--cacert", authority.file, tls_origin.url()).stdout == "hello"
    assert chained.curl(origin.url("/a%2fb")).stdout == "parent"
    assert chained.curl("--proxytunnel", origin.url()).stdout == "hello"
    port = closing(TcpOrigin(echo)).port
    for host, start in (("only-there.example", b"raw\n"), ("[2001:db8::1]", client_hello(None))):
        sock = tunnel(chained, f"{host}:{port}")
        sock.sendall(start)
        assert read_exactly(sock, len(start)) == start
    assert [head.partition(" HTTP/")[0] for head in parent.heads] == [
        f"CONNECT origin.test:{tls_origin.port}",
        f"GET {origin.url('/a%2fb')}",
        f"CONNECT origin.test:{origin.port}",
        f"CONNECT only-there.example:{port}",
        f"CONNECT [2001:db8::1]:{port}",
    ]
    assert all("Proxy-Authorization: Basic dXNlcjpwYXNzQHdvcmQ=" in head for head in parent.heads)
    assert [seen.headers["Proxy-Authorization"] for seen in origin.requests + tls_origin.requests] == [None, None]


def test_policy_is_judged_on_the_real_target(chained, parent, origin, resolver):
    resolver.records["mixed.test"] = ["127.0.0.1", "127.0.0.2"]
    assert connect(chained, "ads.test:443")[1] == 403
    assert connect(chained, "mixed.test:443")[1] == 403
    assert chained.curl(origin.url(host="inside.test")).stdout == "hello"
    assert chained.curl(origin.url(host="localhost")).stdout == "hello"
    assert chained.curl("--proxytunnel", origin.url(host="127.0.0.1")).stdout == "hello"
    assert parent.heads == []


def test_the_parents_failures_are_502_and_name_no_password(chained, parent, origin):
    sock, status = connect(chained, "origin.test:9")
    assert (status, b"the upstream proxy answered 403" in read_to_end(sock)) == (502, True)
    assert chained.curl("-i", origin.url("/login")).stdout.startswith("HTTP/1.1 502 Bad Gateway (the upstream proxy")
    parent.close()
    body = chained.curl(origin.url()).stdout
    assert "upstream proxy" in body
    assert origin.connections == 0
    assert "word" not in body + chained.output() + str(chained.events())


def test_the_daemon_is_never_its_own_parent(sbx, origin):
    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx.start().stop()
    sbx.start("--listen", f"127.0.0.1:{sbx.port}", "--upstream-proxy", f"http://localhost:{sbx.port}")
    assert "this daemon itself" in sbx.curl(origin.url()).stdout
    assert sbx.logged("allowed", count=1)
