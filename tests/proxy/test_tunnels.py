"""CONNECT: undecrypted TLS, and other TCP."""

import os
import socket
import threading
import time

import pytest

from support.origins import NAMES, HttpOrigin, TcpOrigin, echo
from support.waiting import eventually
from support.wire import ask, client_hello, connect, get, in_records, read_exactly, read_head, read_to_end, tunnel


@pytest.fixture
def mirror(closing):
    return closing(TcpOrigin(echo))


def test_https_is_tunnelled_undecrypted_and_counted(proxy, tls_origin, authority):
    tls_origin.routes["/big"] = lambda handler: handler.reply(b"x" * 3_000_000)
    assert len(proxy.curl("--cacert", authority.file, tls_origin.url("/big")).stdout) == 3_000_000
    assert proxy.logged("allowed", proxy_type="forward-bypass")["count"] == 1
    eventually(lambda: proxy.events()[0]["bytes_received"] > 3_000_000)


def test_a_denied_name_causes_no_lookup_and_no_connection(proxy, tls_origin, resolver):
    sock, status = connect(proxy, f"other.test:{tls_origin.port}")
    assert status == 403
    assert f"sbx policy allow network other.test:{tls_origin.port}" in read_to_end(sock).decode()
    assert proxy("policy", "check", "network", "other.test", check=False).returncode == 1
    assert (resolver.asked, tls_origin.connections) == ([], 0)
    assert proxy.logged("blocked", proxy_type="forward", reason="default-deny")


def test_an_unreachable_origin_is_a_502_with_its_cause(proxy):
    sock, status = connect(proxy, "origin.test:1")
    assert status == 502
    assert b"Connection refused" in read_to_end(sock)
    assert proxy.logged("allowed", reason="unreachable: Connection refused")
    assert not proxy.rows("blocked")


def test_a_hello_for_another_name_goes_nowhere_however_it_is_sent(proxy, mirror):
    proxy("policy", "allow", "network", "other.test")
    wrong = client_hello("other.test")
    warning_alert = b"\x15\x03\x01\x00\x02\x01\x5a"
    for parts in ([wrong], [in_records(wrong, 7)], [wrong[:1], wrong[1:60], wrong[60:]], [warning_alert + wrong]):
        sock = tunnel(proxy, f"origin.test:{mirror.port}")
        for part in parts:
            sock.sendall(part)
            time.sleep(0.03)
        assert read_to_end(sock) == b""
    eventually(lambda: proxy.rows("blocked", rule="host-mismatch", count=3))


def test_an_honest_hello_passes_however_it_is_sent(proxy, mirror):
    hello = client_hello("ORIGIN.test")
    for parts in ([hello[:3], hello[3:90], hello[90:]], [in_records(hello, 50)], [client_hello(None)]):
        sock = tunnel(proxy, f"origin.test:{mirror.port}")
        for part in parts:
            sock.sendall(part)
            time.sleep(0.03)
        assert read_exactly(sock, len(b"".join(parts))) == b"".join(parts)
    sock = proxy.connect()
    sock.sendall(f"CONNECT origin.test:{mirror.port} HTTP/1.0\r\n\r\n".encode() + hello)
    assert read_head(sock).startswith(b"HTTP/1.1 200")
    assert read_exactly(sock, len(hello)) == hello


def test_http_cannot_pass_for_another_protocol(proxy, origin):
    for parts in (
        ["G", "ET / HTTP/1.1\r\n"],
        ["\r\n", "GET / HTTP/1.1\r\n"],
        ["PURGE /x", " HTTP/1.1\r\n"],
        ["get  /  HTTP/1.1\n"],
    ):
        sock = tunnel(proxy, f"origin.test:{origin.port}")
        for part in (*parts[:-1], parts[-1] + "Host: other.test\r\nConnection: close\r\n\r\n"):
            sock.sendall(part.encode())
            time.sleep(0.05)
        assert b"hello" not in read_to_end(sock)
    assert not [seen for seen in origin.requests if seen.headers["Host"]]


@pytest.mark.parametrize(
    "greeting", [b"SSH-2.0-OpenSSH_9.2\r\n", b"ping", b"\0\0\0\x08", client_hello("origin.test")], ids=range(4)
)
def test_bytes_pass_both_ways_at_once_and_a_half_close_is_kept(proxy, mirror, greeting):
    sock, payload = tunnel(proxy, f"origin.test:{mirror.port}"), os.urandom(20 << 20)
    sock.sendall(greeting)
    assert read_exactly(sock, len(greeting)) == greeting
    threading.Thread(target=lambda: (sock.sendall(payload), sock.shutdown(socket.SHUT_WR))).start()
    time.sleep(0.3)
    assert read_to_end(sock) == payload
    proxy.logged("allowed", proxy_type="forward-bypass", count=1)
    eventually(lambda: not proxy.json("daemon", "status")["connections"])


def test_a_server_may_speak_first(proxy, closing):
    server = closing(TcpOrigin(lambda sock: (sock.sendall(b"220 ready\r\n"), echo(sock))))
    sock = tunnel(proxy, f"origin.test:{server.port}")
    assert read_exactly(sock, 11) == b"220 ready\r\n"
    sock.sendall(b"EHLO x\r\n")
    assert read_exactly(sock, 8) == b"EHLO x\r\n"
    assert server.connections == 1


def test_ipv6_works_for_origins_and_clients(sbx, path_flags, closing, authority, resolver):
    origin = closing(HttpOrigin(authority.server_context(*NAMES), "::1"))
    resolver.records["origin.test"] = ["::1"]
    sbx.write_policy(allow=["origin.test", "[::1]"])
    sbx.start("--listen", "[::1]:0", *path_flags)
    for host in ("origin.test", "[::1]"):
        assert (
            sbx.curl("--cacert", authority.file, origin.url(host=host), proxy=f"http://[::1]:{sbx.port}").stdout
            == "hello"
        )
        assert sbx.logged("allowed", host=f"{host}:{origin.port}")


@pytest.mark.parametrize("change", [{"allow": ["localhost"]}, {"allow": ["**", "localhost"], "deny": ["127.0.0.1"]}])
def test_withdrawing_a_rule_closes_its_tunnels_and_no_others(proxy, mirror, closing, change):
    proxy.write_policy("kept", allow=["[::1]"])
    starts = [client_hello("origin.test"), b"raw\n", b""]
    doomed = [tunnel(proxy, f"origin.test:{mirror.port}") for _ in starts]
    kept = tunnel(proxy, f"[::1]:{closing(TcpOrigin(echo, host='::1')).port}")
    for sock, start in zip([*doomed, kept], [*starts, client_hello(None)], strict=True):
        sock.sendall(start)
        assert read_exactly(sock, len(start)) == start
    proxy.write_policy(**change)
    assert [read_to_end(sock) for sock in doomed] == [b""] * 3
    kept.sendall(b"still")
    assert read_exactly(kept, 5) == b"still"


@pytest.mark.parametrize(
    "change", ["policy deny network origin.test --method POST", "settings set wire.kubernetes_servers origin.test"]
)
def test_a_new_need_to_see_requests_closes_a_tunnel_that_cannot_be_read(proxy, tls_origin, authority, change):
    sock = authority.client_context().wrap_socket(
        tunnel(proxy, f"origin.test:{tls_origin.port}"), server_hostname="origin.test"
    )
    assert ask(sock, get("/", "origin.test"))[0] == 200
    proxy(*change.split())
    assert read_to_end(sock) == b""
    assert proxy.logged("blocked", rule="unreadable")
