"""Each quicker twin gives what mitmproxy's own function gives. The twins are not installed in this process."""

import ssl
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from mitmproxy.http import Headers
from mitmproxy.options import Options
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.tls import get_client_hello
from mitmproxy.test import tflow
from mitmproxy.tls import ClientHello

from sbx.addons.internals import speedups

NAMES = st.sampled_from([b"host", b"Host", b"HOST", b"x-a", b"X-\xc3\x84", b"x-\xc3\xa4", b"\xff", b""])
FIELDS = st.lists(st.tuples(NAMES, st.binary(max_size=4)), max_size=6)


@settings(derandomize=True, max_examples=200)
@given(FIELDS, NAMES, st.booleans())
def test_headers_are_found_alike(fields, name, as_text):
    headers, key = Headers(fields), name.decode(errors="surrogateescape") if as_text else name
    assert speedups._get_all(headers, key) == headers.get_all(key)
    assert speedups._get(headers, key, "none") == headers.get(key, "none")
    assert speedups._contains(headers, key) == (key in headers)
    headers.add(key, "added")
    assert speedups._get_all(headers, key) == headers.get_all(key)
    del headers[key]
    assert not speedups._contains(headers, key)


def test_a_forked_context_has_the_same_fields_and_its_own_layers():
    context = Context(tflow.tclient_conn(), Options())
    context.layers.append("a layer")
    twin = speedups._fork(context)
    assert vars(twin) == vars(context.fork())
    assert twin.layers is not context.layers


def test_frozen_options_have_every_value():
    options = Options(websocket=False)
    assert vars(speedups.frozen(options)) == {name: option.current() for name, option in options.items()}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from([None, "origin.test", "UPPER.test", "dot.test.", "port.test:443", "a b", "xn--bcher-kva.test"]),
    st.lists(st.sampled_from(["h2", "http/1.1", "x" * 255]), max_size=3),
    st.sampled_from([ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]),
)
def test_a_real_client_hello_is_read_alike(name, protocols, version):
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname, context.maximum_version = False, version
    context.set_alpn_protocols(protocols)
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    body = get_client_hello(sent.read())[4:]
    quick, stock = speedups.QuickHello(body), ClientHello(body)
    assert (quick.sni, quick.alpn_protocols) == (stock.sni, stock.alpn_protocols)
    assert quick.alpn_protocols == [protocol.encode() for protocol in protocols]
