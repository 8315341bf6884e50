"""Which rules reach which kind of address. Nothing here opens a socket."""

from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.policy.network.hosts import Target
from support.engines import allow, deny, reaches, view

PUBLIC = ["203.0.113.9", "2001:db8::9"]
PRIVATE = ["10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1"]
SPECIAL = ["127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "169.254.1.1", "fe80::1"]
METADATA = ["169.254.169.254", "100.100.100.200", "168.63.129.16", "fd00:ec2::254"]
EVERY = PUBLIC + PRIVATE + SPECIAL + METADATA


def own_rule(address):
    return f"[{address}]" if ":" in address else address


@pytest.mark.parametrize(
    ("resources", "reached"),
    [
        (["*.example.com"], PUBLIC),
        (["api.example.com"], PUBLIC + PRIVATE),
        (["**"], PUBLIC + PRIVATE),
        (["*.example.com", "10.0.0.0/8"], [*PUBLIC, "10.1.2.3"]),
        (["*.example.com", "0.0.0.0/0", "::/0"], PUBLIC + PRIVATE),
        (["*.example.com", "100.64.0.0/10", "fc00::/7"], [*PUBLIC, "100.64.0.1", "fd12::1"]),
        (["*.example.com", "localhost"], [*PUBLIC, "127.0.0.1", "127.9.9.9", "::1", "0.0.0.0"]),
        (["*.example.com", "localhost:8080"], PUBLIC),
        (["*.example.com", *map(own_rule, EVERY)], EVERY),
        (list(map(own_rule, EVERY)), []),
    ],
)
def test_the_addresses_at_which_a_name_is_reached(resources, reached):
    network = view(allow(*resources))
    assert [address for address in EVERY if reaches(network, "api.example.com", address)] == reached


@pytest.mark.parametrize("address", SPECIAL + METADATA)
def test_a_special_address_as_the_target_needs_its_own_rule_and_that_rule_works(address):
    refusal = view(allow("**")).connect(Target(address, 80))
    assert (refusal.verdict, refusal.rule) == ("deny", "address-blocked")
    assert view(allow("**", refusal.remedy)).connect(Target(address, 80)).allowed
    assert reaches(view(allow(own_rule(address))), own_rule(address))


def test_localhost_and_loopback_stand_for_each_other():
    assert reaches(view(allow("localhost:3000")), "127.0.0.1:3000")
    assert reaches(view(allow("127.0.0.1:3000")), "localhost:3000", "127.0.0.1")
    assert reaches(view(allow("localhost:3000")), "host.docker.internal:3000", "127.0.0.1")
    assert not reaches(view(allow("**")), "localhost")
    assert not reaches(view(allow("127.0.0.1"), deny("localhost")), "127.0.0.1")


def test_a_deny_on_the_address_beats_an_allow_on_the_name():
    network = view(allow("api.example.com"), deny("203.0.113.0/24"))
    refusal = network.address_refusal(Target("api.example.com", 443), ip_address("203.0.113.9"))
    assert refusal.reason == "denied by local:denying (address 203.0.113.9)"
    assert reaches(network, "api.example.com", "198.51.100.1")


def test_an_allow_on_the_address_does_not_reopen_a_denied_name():
    assert not reaches(view(allow("203.0.113.9"), deny("api.example.com")), "api.example.com", "203.0.113.9")


def ipv6_forms(address):
    number = int(IPv4Address(address))
    mapped, nat64, six_to_four = 0xFFFF << 32 | number, 0x64FF9B << 96 | number, 0x2002 << 112 | number << 80
    teredo = 0x20010000 << 96 | int(IPv4Address("198.51.100.1")) << 64 | number ^ 0xFFFFFFFF
    return [str(IPv6Address(form)) for form in (mapped, nat64, six_to_four, teredo)]


@pytest.mark.parametrize("address", ["127.0.0.1", "169.254.169.254", "10.0.0.1"])
def test_ipv6_forms_of_a_forbidden_address_are_forbidden(address):
    network = view(allow("*.example.com"))
    assert not any(reaches(network, "api.example.com", form) for form in ipv6_forms(address))
    assert all(reaches(network, "api.example.com", form) for form in ipv6_forms("203.0.113.9"))


@given(st.ip_addresses(v=4))
def test_a_denied_address_is_denied_in_every_ipv6_form(address):
    network = view(allow("**"), deny(str(address)))
    for form in ipv6_forms(address):
        assert not reaches(network, f"[{form}]")
        assert not reaches(network, "api.example.com", form)
