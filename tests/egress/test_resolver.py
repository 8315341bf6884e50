"""What the resolver remembers, and that a remembered address is still judged for each connection."""

import asyncio
import socket
from ipaddress import ip_address
from types import SimpleNamespace

import dns.message
import dns.rdatatype
import dns.rrset
import pytest

from sbx.egress import resolver as module
from sbx.policy.network.hosts import parse_target
from support.resolver import Resolver


class Aliasing(Resolver):
    """Gives every name as an alias of one with an address. `ttls` are those of the alias and of the address."""

    def finish_request(self, request, client_address):
        response = dns.message.make_response(dns.message.from_wire(request[0]))
        [question] = response.question
        response.answer.append(dns.rrset.from_text(question.name, self.ttls[0], "IN", "CNAME", "real.test."))
        if question.rdtype == dns.rdatatype.A:
            self.asked.append(question.name)
            response.answer.append(dns.rrset.from_text("real.test.", self.ttls[1], "IN", "A", "127.0.0.1"))
        request[1].sendto(response.to_wire(), client_address)


def resolve_at(monkeypatch, resolver, second):
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: second))
    return asyncio.run(resolver.resolve("alias.test"))


@pytest.mark.parametrize(("ttls", "good_for"), [((5, 900), 5), ((900, 5), 5), ((900, 900), 30)])
def test_an_answer_lasts_as_long_as_its_shortest_record(monkeypatch, closing, ttls, good_for):
    server = closing(Aliasing())
    server.ttls = ttls
    resolver = module.Resolver(parse_target(server.address))
    for second, questions in ((0, 1), (good_for - 0.1, 1), (good_for, 2)):
        assert resolve_at(monkeypatch, resolver, second) == [ip_address("127.0.0.1")]
        assert len(server.asked) == questions


def test_the_systems_answer_lasts_30_seconds(monkeypatch):
    answers = iter(["127.0.0.2", "127.0.0.3"])
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (next(answers), 0))] * 2)
    resolver = module.Resolver()
    found = [resolve_at(monkeypatch, resolver, second) for second in (0, 29, 30)]
    assert found == [[ip_address(f"127.0.0.{last}")] for last in (2, 2, 3)]


def test_a_new_deny_holds_for_a_remembered_address(proxy, resolver, tls_origin, authority):
    resolver.ttl = 900
    assert proxy.curl("--cacert", authority.file, tls_origin.url()).stdout == "hello"
    asked = len(resolver.asked)
    proxy("policy", "deny", "network", "127.0.0.1")
    assert "403" in proxy.curl("--cacert", authority.file, tls_origin.url()).stderr
    assert (len(resolver.asked), len(tls_origin.requests)) == (asked, 1)
