import pytest

from sbx.authoring import advice
from sbx.policy.engine import Engine
from sbx.policy.model import Governance, NetworkRule, Policy, Subject
from sbx.store.snapshot import Snapshot


def limited(host, *others, governance=None, **fields):
    rule = NetworkRule("narrow", "allow", (host,), methods=("GET",), paths=("/v1/**",))
    return Snapshot(Engine([Policy("p", network=(rule, *others), **fields)], governance=governance), {})


def lifts(snapshot, host, subject=None, **fields):
    return bool(list(advice.lifted_limits(snapshot, NetworkRule("", "allow", (host,), **fields), subject)))


@pytest.mark.parametrize(
    ("limit", "allow", "lifted"),
    [
        ("api.a.test", "api.a.test:443", True),
        ("api.a.test:443", "api.a.test:22", False),
        ("api.a.test", "a.test", False),
        ("api.a.test", "*.a.test", True),
        ("a.test", "*.a.test", False),
        ("a.test", "**.a.test", True),
        ("api.a.test", "**", True),
        ("*.a.test", "api.a.test", True),
        ("*.a.test", "**.test", True),
        ("**.a.test", "x.*.a.test", True),
        ("*.a.test", "x.*.a.test", False),
        ("api*.a.test", "*-eu.a.test", True),
        ("api*.a.test", "cdn*.a.test", False),
        ("10.0.0.5", "10.0.0.0/8", True),
        ("*.a.test", "10.0.0.0/8", False),
        ("127.0.0.1:8080", "localhost", True),
    ],
)
def test_an_allow_lifts_the_limits_on_the_hosts_that_it_covers(limit, allow, lifted):
    assert lifts(limited(limit), allow) == lifted


def test_only_an_allow_of_every_request_lifts_a_limit():
    assert lifts(limited("a.test"), "a.test", methods=("ANY",), paths=("/**",))
    assert not lifts(limited("a.test"), "a.test", methods=("ANY",), paths=("/v2/**",))


def test_a_limit_that_does_not_apply_is_not_lifted():
    theirs = limited("a.test", scope="sandbox:build")
    assert [lifts(theirs, "a.test", subject) for subject in (None, Subject("build"), Subject("other"))] == [1, 1, 0]
    assert not lifts(limited("a.test", NetworkRule("wide", "allow", ("**.test",))), "a.test")
    assert not lifts(limited("a.test", source="org", governance=Governance("acme")), "a.test")
