import socket
from ipaddress import IPv4Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.policy.errors import SbxError
from sbx.policy.network.hosts import Target, as_address, normalise_host, parse_target
from sbx.policy.network.index import HostIndex
from sbx.policy.network.patterns import parse_pattern
from support.engines import allow, deny, reaches, view


@pytest.mark.parametrize(
    ("pattern", "covered", "not_covered"),
    [
        ("example.com", "example.com example.com:22", "a.example.com badexample.com example.com.evil.net"),
        ("example.com:443", "example.com:443", "example.com:80"),
        ("*.example.com", "a.example.com", "example.com a.b.example.com aexample.com"),
        ("**.example.com", "example.com a.example.com a.b.c.example.com", "badexample.com example.com.net com"),
        ("*.example.com:8443", "a.example.com:8443", "a.example.com:443"),
        ("api?.x.com", "api1.x.com", "api.x.com api12.x.com"),
        ("api[12].x.com", "api1.x.com api2.x.com", "api3.x.com"),
        ("api[!1].x.com", "api2.x.com", "api1.x.com"),
        ("crl*.x.com", "crl.x.com crl3.x.com", "crl.a.x.com acrl.x.com"),
        ("bedrock.*.example.com", "bedrock.eu.example.com", "bedrock.example.com bedrock.a.b.example.com"),
        ("**", "example.com 203.0.113.9 [2001:db8::1]:80", ""),
        ("**:443", "example.com", "example.com:80"),
        ("203.0.113.0/24", "203.0.113.255 [::ffff:203.0.113.1]", "203.0.114.0 203.0.113.1.example.com"),
        ("203.0.113.0/24:22", "203.0.113.1:22", "203.0.113.1:23"),
        ("2001:db8::/32", "[2001:db8::1]", "[2001:db9::1]"),
        ("[2001:db8::1]:443", "[2001:DB8:0::1]:443", "[2001:db8::1]:80"),
        ("*.bücher.example", "a.xn--bcher-kva.example a.BÜCHER.example", "a.bucher.example"),
    ],
)
def test_what_a_pattern_covers(pattern, covered, not_covered):
    network = view(allow(pattern))
    assert [target for target in f"{covered} {not_covered}".split() if reaches(network, target)] == covered.split()


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        ("  Example.COM.  ", "example.com"),
        ("https://me:pw@Example.com:8443/", "example.com:8443"),
        ("straße.example", "xn--strae-oqa.example"),
        ("ｅｘａｍｐｌｅ。com", "example.com"),
        ("0x7f.1:80", "127.0.0.1:80"),
        ("[::FFFF:10.0.0.1]", "10.0.0.1"),
        ("::ffff:10.0.0.0/104", "10.0.0.0/8"),
        ("host.docker.internal:3000", "localhost:3000"),
    ],
)
def test_a_pattern_has_one_normal_form(typed, normal):
    assert str(parse_pattern(typed)) == normal


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("*", '"**"'),
        (".example.com", "**.example.com"),
        ("a.**.com", "first label"),
        ("example.com:0", "port"),
        ("example.com:65536", "port"),
        ("example.com:*", "port"),
        ("example.com:80-90", "port"),
        ("example.com/path", "without its path"),
        ("https://example.com/v1", "methods and paths"),
        ("10.0.0.1/8", "10.0.0.0/8"),
        ("10.0.*.*", "range"),
        ("2001:db8::1", "brackets"),
        ("[fe80::1%eth0]", "zone"),
        ("a.com b.com", "entry of its own"),
        ("a..com", "not a valid"),
        ("256.1.1.1", "IPv4"),
        ("443", "not a host"),
        ("10.1", "10.1.0.0/16"),
        ("cdn[9-0].example.com", "backwards"),
        ("bü*.example", "never match"),
        ("", "not a valid"),
    ],
)
def test_a_pattern_that_cannot_apply_is_refused_with_the_cause(pattern, said):
    with pytest.raises(SbxError) as caught:
        parse_pattern(pattern)
    assert said in f"{caught.value} {caught.value.remedy}"


@pytest.mark.parametrize("spelling", ["ADS.example.net", "ads.example.net.", "[ads.example.net]", "ａds.example.net"])
def test_a_denied_name_stays_denied_however_it_is_spelled(spelling):
    assert view(allow("**"), deny("ads.example.net")).connect(parse_target(f"{spelling}:443")).rule_id == "denying"


@pytest.mark.parametrize("host", ["a\0.com", "a.com\n", "a.com..", "a%2e.com", "a@b.com", "x" * 64 + ".com", "1.09"])
def test_a_malformed_host_reaches_no_rule(host):
    with pytest.raises(SbxError) as caught:
        normalise_host(host)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("typed", "target"),
    [
        ("example.com", ("example.com", 443)),
        ("example.com/a:b", ("example.com", 443)),
        ("http://example.com/x", ("example.com", 80)),
        ("ssh://git@example.com/repo", ("example.com", 22)),
        ("https://good.example@evil.example", ("evil.example", 443)),
        ("https://good.example#@evil.example", ("good.example", 443)),
        ("[::1]:8080", ("::1", 8080)),
    ],
)
def test_a_target_is_read_as_people_type_it(typed, target):
    assert parse_target(typed) == Target(*target)


@given(st.integers(0, 2**32 - 1), st.lists(st.sampled_from(["{}", "0{:o}", "0x{:X}"]), min_size=1, max_size=4))
def test_every_numeric_spelling_is_the_address_that_the_system_would_dial(number, forms):
    packed, last = number.to_bytes(4), len(forms) - 1
    text = ".".join(map(str.format, forms, [*packed[:last], int.from_bytes(packed[last:])]))
    assert normalise_host(text) == socket.inet_ntoa(socket.inet_aton(text)) == str(IPv4Address(number))


@given(st.text("ab1.*?[]!:/-_ü。@ \n0x", max_size=12))
def test_any_text_is_refused_or_has_a_normal_form_that_stays(text):
    for read in (normalise_host, lambda given: str(parse_pattern(given))):
        try:
            normal = read(text)
        except SbxError:
            continue
        assert read(normal) == normal


NAMES = st.lists(st.sampled_from(["a", "b", "ab", "ba", "aab"]), min_size=1, max_size=4).map(".".join)
GLOB_LABELS = st.sampled_from(["a", "b", "ab", "*", "a*", "*b", "a*b", "?", "a?", "[ab]", "[!a]b"])
GLOBS = st.builds(
    str.__add__, st.sampled_from(["", "**."]), st.lists(GLOB_LABELS, min_size=1, max_size=3).map(".".join)
)
ADDRESSES = st.integers(0, 63).map(lambda number: f"203.0.113.{number}")
RANGES = st.builds(lambda n, bits: f"203.0.113.{n >> bits << bits}/{32 - bits}", st.integers(0, 63), st.integers(0, 6))


def covers_by_brute_force(pattern, host):
    if address := as_address(host):
        return pattern.kind == "everything" or address in (pattern.network or ())
    return pattern.kind == "everything" or (not pattern.network and pattern.matches_name(host))


@given(st.sets((GLOBS | RANGES | st.just("**")).filter("*".__ne__), max_size=25), st.lists(NAMES | ADDRESSES))
def test_the_index_finds_just_what_trying_every_pattern_finds(texts, hosts):
    patterns = {text: parse_pattern(text) for text in texts}
    index = HostIndex((pattern, text) for text, pattern in patterns.items())
    for host in hosts:
        expected = [text for text, pattern in patterns.items() if covers_by_brute_force(pattern, host)]
        assert sorted(text for _, text in index.for_host(host)) == sorted(expected)


def test_a_lookup_among_many_wildcards_tries_only_the_one_that_can_match(monkeypatch):
    index = HostIndex((parse_pattern(f"*.site{number}.example"), number) for number in range(5000))
    tried = []
    monkeypatch.setattr(type(parse_pattern("**")), "matches_name", lambda pattern, _: tried.append(pattern) or True)
    assert [number for _, number in index.for_host("www.site77.example")] == [77]
    assert len(tried) == 1
