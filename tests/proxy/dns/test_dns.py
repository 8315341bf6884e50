"""`sbx daemon start --dns`, on loopback."""

import shutil
import socket
from contextlib import closing

import dns.edns
import dns.flags
import dns.message
import dns.opcode
import dns.query
import dns.rrset
import pytest
from dns.rcode import Rcode

from support.programs import Sbx
from support.resolver import Resolver
from support.wire import read_to_end


class Upstream(Resolver):
    """Also has a text record for every name, and remembers whole queries."""

    def __init__(self):
        self.queries = []
        super().__init__()

    def finish_request(self, request, client_address):
        self.queries.append(request[0])
        query = dns.message.from_wire(request[0])
        if query.question[0].rdtype != dns.rdatatype.TXT:
            return super().finish_request(request, client_address)
        response = dns.message.make_response(query)
        response.answer.append(dns.rrset.from_text(query.question[0].name, 900, "IN", "TXT", '"some text"'))
        return request[1].sendto(response.to_wire(), client_address)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(Upstream()) as upstream:
        user = Sbx(tmp_path_factory.mktemp("dns"), upstream)
        user.write_policy(allow=["*.allowed.test", "ssh.test:22", "localhost:8000"], deny=["ads.allowed.test"])
        try:
            user.start("--dns", "127.0.0.1:0")
            user.dns_port = int(user.listeners["dns"][0].rpartition(":")[2])
            yield user
        finally:
            user.stop()
    assert "level=error" not in user.output()


@pytest.fixture(params=[dns.query.udp, dns.query.tcp], ids=["udp", "tcp"])
def look_up(request, server):
    return lambda *question, **options: send(server, dns.message.make_query(*question, **options), request.param)


def send(server, query, transport=dns.query.udp):
    return transport(query, "127.0.0.1", 15, server.dns_port)


def values(response):
    return [str(record) for records in response.answer for record in records]


def test_an_allowed_name_is_answered_if_any_port_is_open(server, look_up):
    server.resolver.records |= {"www.allowed.test": ["10.9.8.7"], "ssh.test": ["fd00::7"]}
    assert values(look_up("WwW.Allowed.Test.", "A")) == ["10.9.8.7"]
    assert values(look_up("ssh.test", "AAAA")) == ["fd00::7"]
    empty = look_up("ssh.test", "A")
    assert (empty.rcode(), values(empty)) == (Rcode.NOERROR, [])


@pytest.mark.parametrize("kind", ["A", "AAAA", "TXT", "HTTPS", "ANY"])
def test_a_denied_name_never_goes_upstream(server, look_up, kind):
    for name in ("ads.allowed.test", "data.www.allowed.test", "other.test", r"a\.b.allowed.test", "10.0.0.1", "."):
        before = len(server.resolver.queries)
        assert look_up(name, kind).rcode() == Rcode.NXDOMAIN
        assert len(server.resolver.queries) == before


def test_a_refusal_says_so_and_is_logged_under_its_name(server):
    (why,) = send(server, dns.message.make_query("Secret.Test", "A", use_edns=True)).options
    assert (why.code, why.text) == (dns.edns.EDECode.BLOCKED, "sbx: domain-blocked")
    server.logged("blocked", sandbox_id="default", host="secret.test", proxy_type="network", reason="default-deny")


def test_only_the_name_and_the_type_go_upstream(server, look_up):
    smuggled = dns.edns.GenericOption(65001, b"smuggled")
    response = look_up("TeXt.allowed.test", "TXT", use_edns=True, options=[smuggled])
    assert (values(response), response.answer[0].ttl) == (['"some text"'], 30)
    assert b"\4text\7allowed" in server.resolver.queries[-1]
    assert b"smuggled" not in server.resolver.queries[-1]


def test_records_that_would_hide_the_server_name_are_left_out(server, look_up):
    response = look_up("ech.allowed.test", "HTTPS")
    assert (response.rcode(), values(response)) == (Rcode.NOERROR, [])
    assert "ech.allowed.test" not in server.resolver.asked


def test_the_host_has_an_address_of_its_own_and_a_missing_name_has_none(server, look_up):
    server.resolver.records["gone.allowed.test"] = []
    assert values(look_up("host.docker.internal", "A")) == ["169.254.1.2"]
    assert values(look_up("localhost", "A")) == values(look_up("app.localhost", "A")) == ["127.0.0.1"]
    assert look_up("gone.allowed.test", "A").rcode() == Rcode.NXDOMAIN


def test_a_long_answer_is_cut_over_udp_and_whole_over_tcp(server):
    server.resolver.records["many.allowed.test"] = addresses = [f"10.1.1.{number}" for number in range(1, 61)]
    query = dns.message.make_query("many.allowed.test", "A")
    assert send(server, query).flags & dns.flags.TC
    assert sorted(values(send(server, query, dns.query.tcp))) == sorted(addresses)


def test_what_is_no_plain_query_gets_an_error_or_nothing(server):
    update, chaos = dns.message.make_query("a.allowed.test", "SOA"), dns.message.make_query("a.allowed.test", "A", "CH")
    update.set_opcode(dns.opcode.NOTIFY)
    assert [send(server, query).rcode() for query in (update, chaos)] == [Rcode.NOTIMP, Rcode.FORMERR]
    query = dns.message.make_query("localhost", "A")
    wire = query.to_wire()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(15)
        sock.connect(("127.0.0.1", server.dns_port))
        for junk in (
            b"",
            b"\xff" * 600,
            wire[:-3],
            wire[:12] + b"\xc0\x0c",
            dns.message.make_response(query).to_wire(),
        ):
            sock.send(junk)
        sock.send(wire)
        assert values(dns.message.from_wire(sock.recv(512))) == ["127.0.0.1"]
    with socket.create_connection(("127.0.0.1", server.dns_port), 15) as sock:
        sock.sendall(b"\0\3abc")
        assert read_to_end(sock) == b""


def test_silent_clients_and_a_hung_lookup_hold_up_nobody(server, closing):
    server.resolver.records["hung.allowed.test"] = None
    hung = closing(socket.socket(type=socket.SOCK_DGRAM))
    hung.sendto(dns.message.make_query("hung.allowed.test", "A").to_wire(), ("127.0.0.1", server.dns_port))
    silent = [closing(socket.create_connection(("127.0.0.1", server.dns_port), 15)) for _ in range(300)]
    query = dns.message.make_query("localhost", "A")
    assert values(send(server, query)) == values(send(server, query, dns.query.tcp)) == ["127.0.0.1"]
    assert read_to_end(silent[0]) == b""


@pytest.mark.parametrize("version", [1, 255])
def test_a_later_edns_version_gets_badvers_and_no_lookup(server, look_up, version):
    response = look_up("newer.allowed.test", "A", use_edns=version)
    assert (response.rcode(), response.edns, response.answer) == (Rcode.BADVERS, 0, [])
    assert not any(b"newer" in query for query in server.resolver.queries)


@pytest.mark.skipif(not shutil.which("dig"), reason="needs dig")
def test_dig_falls_back_to_edns_0(server):
    dig = ("dig", "-r", "@127.0.0.1", "-p", server.dns_port, "+edns=1", "dig.allowed.test")
    assert "status: BADVERS" in server.run(*dig, "+noednsnegotiation").stdout
    assert "status: NOERROR" in server.run(*dig).stdout
