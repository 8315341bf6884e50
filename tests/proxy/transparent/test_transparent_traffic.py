"""A guest that knows nothing of the proxy, behind a gateway's firewall rules."""

import filecmp
import itertools
import os
import socket
import ssl
import time
from contextlib import ExitStack

import dns.message
import dns.query
import dns.rcode
import pytest

from support.gateway import GATEWAY, GUEST, NEIGHBOUR, OTHER_SERVER, SERVER, SERVER_6, STRANGER, Lab
from support.namespaces import need
from support.origins import NAMES, HttpOrigin, TcpOrigin, echo
from support.waiting import eventually
from support.wire import ask, client_hello, get, in_records, read_exactly, read_to_end

_numbers = itertools.count(1)


@pytest.fixture(scope="module", params=[(), ("--no-fast-path",)], ids=["fast-path", "addons"])
def lab(request, tmp_path_factory):
    with ExitStack() as stack:
        lab = Lab(tmp_path_factory.mktemp("lab"), stack)
        lab.police(*request.param)
        yield lab
        assert "level=error" not in lab.sbx.output()


@pytest.fixture
def name(lab):
    """A name for `SERVER` that no other test uses."""
    name = f"host{next(_numbers)}.example.test"
    lab.resolver.records[name] = [SERVER]
    return name


@pytest.fixture
def web(lab):
    return lab.serve(HttpOrigin, host=SERVER)


@pytest.fixture
def secure(lab, authority):
    return lab.serve(HttpOrigin, authority.server_context(*NAMES), SERVER)


def look_up(lab, name, source=GUEST, query=dns.query.udp):
    with lab.guest.network():
        return query(dns.message.make_query(name, "A"), SERVER, timeout=15, source=source)


def greet(sock):
    sock.sendall(b"SSH-2.0-origin\r\n")
    echo(sock)


def test_http_is_judged_on_the_host_of_every_request(lab, name, web):
    lab.sbx.write_policy(allow=[name])
    sock = lab.connect(SERVER, web.port)
    assert ask(sock, get("/first", name)) == (200, "hello")
    status, body = ask(sock, get("/second", "denied.test"))
    assert (status, body.splitlines()[0]) == (403, f"Blocked by network policy: denied.test:{web.port}")
    assert [seen.target for seen in web.requests] == ["/first"]
    lab.sbx.logged("allowed", sandbox_id="guest", host=f"{name}:{web.port}", proxy_type="transparent")
    lab.sbx.logged("blocked", sandbox_id="guest", host=f"denied.test:{web.port}", proxy_type="transparent")
    assert "denied.test" not in lab.resolver.asked


def test_tls_passes_undecrypted_by_its_server_name(lab, name, secure, authority):
    lab.sbx.write_policy(allow=[name])
    assert lab.curl("--cacert", authority.file, secure.url(host=name)).stdout == "hello"
    lab.sbx.logged("allowed", sandbox_id="guest", host=f"{name}:{secure.port}", proxy_type="transparent")


def test_tls_to_a_denied_name_reaches_nobody(lab, name, secure, authority):
    lab.sbx.write_policy(allow=[SERVER])
    with pytest.raises((ssl.SSLError, ConnectionError)):
        authority.client_context().wrap_socket(lab.connect(SERVER, secure.port), server_hostname=name)
    lab.sbx.logged("blocked", host=f"{name}:{secure.port}", proxy_type="transparent", reason="default-deny")
    assert secure.connections == 0
    assert name not in lab.resolver.asked


@pytest.mark.parametrize("tls", [False, True], ids=["http", "tls"])
def test_a_claimed_name_leads_to_that_name_and_not_to_the_dialled_address(lab, name, authority, tls):
    """This is also the honest client whose address for the name is not the one that the daemon gets."""
    context = authority.server_context(*NAMES) if tls else None
    named = lab.serve(HttpOrigin, context, SERVER)
    dialled = lab.serve(HttpOrigin, context, OTHER_SERVER, named.port)
    lab.sbx.write_policy(allow=[name])
    pinned = f"{name}:{named.port}:{OTHER_SERVER}"
    assert lab.curl("--cacert", authority.file, "--resolve", pinned, named.url(host=name)).stdout == "hello"
    assert (len(named.requests), dialled.connections) == (1, 0)


@pytest.mark.parametrize("silence", [0, 0.6], ids=["at-once", "after-a-silence"])
def test_a_client_hello_may_come_in_pieces(lab, name, secure, silence):
    lab.sbx.write_policy(allow=[name])
    hello, sock = in_records(client_hello(name), 100), lab.connect(SERVER, secure.port)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    time.sleep(silence)
    for start, end in itertools.pairwise((0, 1, 4, 90, 200, len(hello))):
        sock.sendall(hello[start:end])
        time.sleep(0.02)
    assert read_exactly(sock, 2) == b"\x16\x03"
    lab.sbx.logged("allowed", host=f"{name}:{secure.port}", proxy_type="transparent")


def test_a_silence_does_not_get_a_denied_name_past_an_allowed_address(lab, name, web):
    lab.sbx.write_policy(allow=[SERVER], deny=[name])
    sock = lab.connect(SERVER, web.port)
    eventually(lambda: web.connections)
    assert ask(sock, get("/", name))[0] == 403
    assert web.requests == []


def test_tls_with_no_name_passes_by_an_address_rule(lab, secure):
    lab.sbx.write_policy(allow=[f"{SERVER}:{secure.port}"])
    assert lab.curl("-k", secure.url(host=SERVER)).stdout == "hello"
    lab.sbx.logged("allowed", host=f"{SERVER}:{secure.port}", proxy_type="transparent")


@pytest.mark.parametrize("line", ["CONNECT denied.test:443", "GET http://denied.test/"])
def test_an_allowed_host_is_not_spoken_to_as_a_proxy(lab, name, web, line):
    lab.sbx.write_policy(allow=[name, SERVER])
    status, _ = ask(lab.connect(SERVER, web.port), f"{line} HTTP/1.1\r\nHost: {name}\r\n\r\n")
    assert (status in (400, 403), web.requests) == (True, [])


def test_a_large_body_passes_both_ways(lab, name, secure, web, authority, tmp_path):
    lab.sbx.write_policy(allow=[name])
    (sent := tmp_path / "sent").write_bytes(os.urandom(8 << 20))
    for server in (secure, web):
        server.routes["/"] = lambda handler: handler.reply(handler.body)
        lab.curl(
            "--cacert", authority.file, "--data-binary", f"@{sent}", "-o", tmp_path / "back", server.url(host=name)
        )
        assert filecmp.cmp(sent, tmp_path / "back", shallow=False)
        (tmp_path / "back").unlink()


def test_raw_tcp_passes_by_an_address_rule_and_keeps_a_half_close(lab):
    server = lab.serve(TcpOrigin, lambda sock: sock.sendall(read_to_end(sock)[::-1]), host=SERVER)
    lab.sbx.write_policy(allow=[f"{SERVER}:{server.port}"])
    sock = lab.connect(SERVER, server.port)
    sock.sendall(b"\0\1\2")
    sock.shutdown(socket.SHUT_WR)
    assert read_to_end(sock) == b"\2\1\0"
    lab.sbx.logged("allowed", host=f"{SERVER}:{server.port}", proxy_type="network")


def test_raw_tcp_passes_by_a_name_only_for_the_sandbox_that_looked_it_up(lab, name):
    server = lab.serve(TcpOrigin, greet, host=SERVER)
    lab.sbx.write_policy(allow=[f"{name}:{server.port}"])
    assert look_up(lab, name).answer[0][0].address == SERVER
    other = lab.connect(SERVER, server.port, NEIGHBOUR)
    other.sendall(b"SSH-2.0-client\r\n")
    assert (read_to_end(other), server.connections) == (b"", 0)
    # The server speaks first.
    sock = lab.connect(SERVER, server.port)
    assert read_exactly(sock, 16) == b"SSH-2.0-origin\r\n"
    sock.sendall(b"SSH-2.0-client\r\n")
    assert read_exactly(sock, 16) == b"SSH-2.0-client\r\n"
    lab.sbx.logged("allowed", sandbox_id="guest", host=f"{name}:{server.port}", proxy_type="network")
    lab.sbx.logged("blocked", sandbox_id="neighbour", host=f"{SERVER}:{server.port}", proxy_type="network")


def test_a_silent_client_of_a_closed_port_is_hung_up_on_and_logged_by_name(lab, name):
    server = lab.serve(TcpOrigin, greet, host=SERVER)
    lab.sbx.write_policy(allow=[f"{name}:1"])
    look_up(lab, name)
    assert (read_to_end(lab.connect(SERVER, server.port)), server.connections) == (b"", 0)
    lab.sbx.logged("blocked", host=f"{name}:{server.port}", proxy_type="network")


def test_an_allowed_port_on_which_nobody_listens_is_logged_as_unreachable(lab):
    lab.sbx.write_policy(allow=[f"{OTHER_SERVER}:25"])
    sock = lab.connect(OTHER_SERVER, 25)
    sock.sendall(b"\0")
    assert read_to_end(sock) == b""
    assert "unreachable" in lab.sbx.logged("allowed", host=f"{OTHER_SERVER}:25")["reason"]


@pytest.mark.parametrize("tls", [False, True], ids=["raw", "tls"])
def test_a_new_deny_closes_an_open_connection(lab, name, authority, tls):
    server = lab.serve(TcpOrigin, greet, authority.server_context(*NAMES) if tls else None, SERVER)
    lab.sbx.write_policy(allow=[name])
    look_up(lab, name)
    sock = lab.connect(SERVER, server.port)
    sock = authority.client_context().wrap_socket(sock, server_hostname=name) if tls else sock
    assert read_exactly(sock, 16).startswith(b"SSH")
    lab.sbx.write_policy(deny=[name])
    assert read_to_end(sock) == b""
    lab.sbx.logged("blocked", host=f"{name}:{server.port}")


def test_http_rules_hold_on_cleartext_and_refuse_tls_that_cannot_be_read(lab, name, web, secure, authority):
    lab.sbx.write_policy(text=f'[[network]]\ndecision = "allow"\nresources = ["{name}"]\nmethods = ["GET"]')
    assert lab.curl(web.url(host=name)).stdout == "hello"
    assert "Blocked" in lab.curl("-d", "x", web.url(host=name)).stdout
    assert lab.curl("--cacert", authority.file, secure.url(host=name)).returncode
    assert ([seen.method for seen in web.requests], secure.connections) == (["GET"], 0)
    lab.sbx.logged("blocked", host=f"{name}:{secure.port}", rule="unreadable", proxy_type="transparent")


def test_ipv6_meets_the_same_policy(lab, name, authority):
    server = lab.serve(HttpOrigin, authority.server_context(*NAMES), SERVER_6)
    lab.resolver.records[name] = [SERVER_6]
    lab.sbx.write_policy(allow=[name])
    assert lab.curl("-6", "--cacert", authority.file, server.url(host=name)).stdout == "hello"
    lab.sbx.write_policy()
    assert lab.curl("-k", server.url(host=f"[{SERVER_6}]")).returncode
    assert len(server.requests) == 1
    lab.sbx.logged("allowed", sandbox_id="guest", host=f"{name}:{server.port}", proxy_type="transparent")
    lab.sbx.logged("blocked", sandbox_id="guest", host=f"{name}:{server.port}", proxy_type="transparent")


@pytest.mark.parametrize("query", [dns.query.udp, dns.query.tcp], ids=["udp", "tcp"])
def test_a_lookup_at_any_server_is_answered_by_the_daemon(lab, name, query):
    lab.sbx.write_policy(text='applies_to = "sandbox:guest"', allow=[name])
    assert look_up(lab, name, NEIGHBOUR, query).rcode() == dns.rcode.NXDOMAIN
    assert look_up(lab, name, STRANGER, query).rcode() == dns.rcode.REFUSED
    assert name not in lab.resolver.asked
    assert look_up(lab, name, GUEST, query).answer[0][0].address == SERVER
    lab.sbx.logged("blocked", sandbox_id="neighbour", host=name, proxy_type="network")


def test_addresses_that_the_gateway_cannot_reach_are_not_given(lab, name):
    lab.resolver.records[name] = [SERVER, "2001:db8:ffff::1"]
    lab.sbx.write_policy(allow=[name])
    assert {line.split()[0] for line in lab.guest.sh(f"getent ahosts {name}").splitlines()} == {SERVER}


def test_an_unregistered_address_is_refused(lab, name, web, secure):
    lab.sbx.write_policy(allow=["**"])
    assert ask(lab.connect(SERVER, web.port, STRANGER), get("/", name))[0] == 403
    sock = lab.connect(SERVER, secure.port, STRANGER)
    sock.sendall(client_hello(name))
    assert (read_to_end(sock), web.connections, secure.connections) == (b"", 0, 0)
    lab.sbx.logged("blocked", sandbox_id="<unknown>", rule="unknown-sandbox", proxy_type="transparent")


def test_the_gateway_itself_is_not_opened_by_a_name(lab, name):
    with lab.gateway.network():
        service = lab.keep(HttpOrigin(host="0.0.0.0"))
    lab.sbx.write_policy(allow=["*.example.test", f"{GATEWAY}:3153"])
    lab.resolver.records[name] = [GATEWAY]
    assert "private address" in lab.curl(service.url(host=name)).stdout
    assert "own listeners" in lab.curl(f"http://{GATEWAY}:3153/").stdout
    assert read_to_end(lab.connect(GATEWAY, 3129)) == b""
    assert service.connections == 0


def test_udp_and_icmp_are_rejected_at_once_and_logged(lab, name):
    need("ping")
    lab.sbx.write_policy(allow=["**"])
    look_up(lab, name)
    with lab.outside.network():
        server = lab.keep(socket.socket(type=socket.SOCK_DGRAM))
    server.bind((SERVER, 443))
    with lab.guest.network():
        client = lab.keep(socket.socket(type=socket.SOCK_DGRAM))
    client.settimeout(15)
    client.connect((SERVER, 443))
    client.send(b"quic")
    with pytest.raises(ConnectionRefusedError):
        client.recv(10)
    with pytest.raises(BlockingIOError):
        server.recv(10, socket.MSG_DONTWAIT)
    assert "Unreachable" in lab.guest.run("ping", "-nc1", OTHER_SERVER).stdout
    row = {"sandbox_id": "guest", "proxy_type": "network", "rule": "protocol-blocked"}
    lab.sbx.logged("blocked", host=f"{name}:443", reason="udp is always blocked", **row)
    lab.sbx.logged("blocked", host=OTHER_SERVER, reason="icmp is always blocked", **row)
