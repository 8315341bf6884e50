"""Our readers of CONNECT and ClientHello, held against mitmproxy's."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mitmproxy.net.http import http1
from mitmproxy.proxy.layers.tls import parse_client_hello

from sbx.egress.sniff import MAX_SNIFF_BYTES, SniffResult, sniff_protocol
from sbx.egress.sockets import head_of
from sbx.policy.network.hosts import Target, normalise_host
from sbx.proxy.fast_path.connect_line import read_connect
from support.wire import client_hello, in_records

names = st.from_regex(r"[a-z][a-z0-9]{0,9}(\.[a-z][a-z0-9]{0,9}){0,3}", fullmatch=True)
edits = st.lists(st.tuples(st.integers(0, 250), st.integers(0, 2), st.binary(max_size=2)), min_size=1, max_size=3)
HELLO = client_hello("origin.test")


def edited(data, changes):
    for place, removed, added in changes:
        place %= len(data)
        data = data[:place] + added + data[place + removed :]
    return data


@pytest.mark.slow
@given(names, st.integers(1, 600), st.data())
def test_a_hello_is_read_in_any_records_and_not_before_it_is_whole(name, size, data):
    hello = in_records(client_hello(name), max(size, 2))
    assert (
        sniff_protocol(hello + b"more") == SniffResult("tls", name) == SniffResult("tls", parse_client_hello(hello).sni)
    )
    assert sniff_protocol(hello[: data.draw(st.floats(0, 0.999).map(lambda part: int(part * len(hello))))]) is None


@pytest.mark.slow
@settings(max_examples=1500)
@given(st.lists(st.tuples(st.integers(0, 250), st.just(1), st.binary(min_size=1, max_size=1)), max_size=3) | edits)
def test_a_damaged_hello_never_hides_the_name_that_mitmproxy_sees(changes):
    hello, theirs = edited(HELLO, changes), None
    with suppress(ValueError):
        theirs = (parsed := parse_client_hello(hello)) and parsed.sni
    ours = sniff_protocol(hello)
    assert theirs is None or ours in (SniffResult("tls", theirs), SniffResult("bad"))


def test_an_endless_opening_is_refused():
    assert sniff_protocol(b"GET /" + b"a" * MAX_SNIFF_BYTES) == SniffResult("bad")
    assert sniff_protocol(
        b"\x16\x03\x01\x00\x04\x01\xff\xff\xff" + b"\x16\x03\x01\x00\x01x" * MAX_SNIFF_BYTES
    ) == SniffResult("bad")


@given(st.binary(max_size=40), st.binary(max_size=40))
def test_a_verdict_on_first_bytes_does_not_change_with_more(start, more):
    opening = sniff_protocol(start)
    assert opening is None or opening.kind == "text" or sniff_protocol(start + more) == opening


@given(names | st.ip_addresses().map(lambda ip: f"[{ip}]" if ip.version == 6 else str(ip)), st.integers(1, 65535))
def test_a_plain_connect_is_accepted(host, port):
    head = f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}\r\nproxy-authorization:  Basic eDp5 \r\n\r\n".encode()
    assert read_connect(head) == (Target(normalise_host(host), port), "Basic eDp5")


@pytest.mark.slow
@settings(max_examples=1500)
@given(edits)
def test_whatever_connect_we_accept_means_the_same_to_mitmproxy(changes):
    head = head_of(
        edited(b"CONNECT Origin.test:443 HTTP/1.1\r\nHost: a\r\nProxy-Authorization: Basic eDp5\r\n\r\n", changes)
    )
    if head and (ours := read_connect(head)):
        theirs = http1.read_request_head(head.split(b"\r\n")[:-2])
        assert (theirs.method, http1.expected_http_body_size(theirs)) == ("CONNECT", 0)
        assert ours == (Target(normalise_host(theirs.host), theirs.port), theirs.headers.get("proxy-authorization"))
