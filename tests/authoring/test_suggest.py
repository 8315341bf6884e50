"""Audit mode, and turning its log into a policy."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.authoring import suggest
from sbx.policy.engine import Engine
from sbx.policy.model import Subject, default_deny
from sbx.policy.network.hosts import Target
from sbx.policy.network.http_limited_hosts import HttpLimitedHosts
from sbx.store import sandboxes
from sbx.store.log import writer as log_writer
from sbx.store.log.events import Event
from sbx.store.policies.parse import parse_policy
from sbx.store.shared_domains import has_one_owner
from sbx.store.snapshot import load_snapshot
from support.teams import Admin

UNMATCHED = default_deny("domain-blocked")


def refused(*hosts, sandbox="build"):
    log_writer.append([Event.of(UNMATCHED, sandbox, "network", host, "forward") for host in hosts])


def suggested(sandbox="build", exact=False):
    text = suggest.as_policy_text(suggest.suggest(load_snapshot(), sandbox, None, exact=exact), sandbox)
    return parse_policy(text, "suggested.toml"), text


def test_from_nothing_to_an_allowlist(sbx, state, origin, resolver, tmp_path):
    sbx.write_policy(allow=["127.0.0.1"], deny=["denied.test"])
    resolver.records["inside.test"] = ["127.0.0.2"]
    sbx("create", "build", "--audit")
    sbx.start()
    proxy = f"http://build:{sandboxes.get('build').token}@127.0.0.1:{sbx.port}"

    def passes(name, proxy=proxy):
        return sbx.curl(origin.url(host=name), proxy=proxy).stdout == "hello"

    assert [passes(name) for name in ("origin.test", "denied.test", "inside.test")] == [True, False, False]
    assert not passes("elsewhere.test", sbx.proxy)
    assert sbx.logged("allowed", sandbox_id="build")["rule"] == "audit-allowed"
    sbx("policy", "audit", "build", "off")
    assert not passes("origin.test")

    text = sbx("policy", "suggest", "build").stdout
    assert parse_policy(text, "build.toml").network[0].resources == (f"origin.test:{origin.port}",)
    (state / "policies" / "build.toml").write_text(text)
    assert [passes("origin.test"), passes("other.test"), passes("origin.test", sbx.proxy)] == [True, False, False]

    admin = Admin(tmp_path / "admin")
    admin.publish(allow=["127.0.0.1"])
    sbx("org", "join", admin.bundle, "--key", admin.key)
    assert "no effect" in sbx("policy", "audit", "build", "on").stderr and not passes("other.test")


def test_what_is_widened_and_what_is_left_out(sbx, state):
    siblings = [f"{name}.cdn.example.com:443" for name in "abc"]
    buckets = [f"{name}.s3.amazonaws.com:443" for name in "abc"]
    refused(
        *siblings, *buckets, "d.cdn.example.com:22", "looked-up.example.org", "git.example.org", "git.example.org:22"
    )
    refused("[2001:db8::1]:443", "169.254.169.254:80", "localhost:2375", "<further entries>")
    refused("now-allowed.test:443", "now-denied.test:443", "bounded.test:443")
    refused("theirs.test:443", sandbox="other")
    bound = '[[network]]\ndecision = "allow"\nresources = ["bounded.test"]\nmethods = ["GET"]'
    sbx.write_policy(allow=["now-allowed.test"], deny=["now-denied.test"], text=bound)

    policy, text = suggested()
    others = {*buckets, "d.cdn.example.com:22", "looked-up.example.org:443", "git.example.org:22", "[2001:db8::1]:443"}
    assert policy.scope == "sandbox:build" and set(policy.network[0].resources) == {"*.cdn.example.com:443", *others}
    assert all(f"#   {target}: " in text for target in ("169.254.169.254:80", "localhost:2375", "bounded.test:443"))
    assert set(suggested(exact=True)[0].network[0].resources) == {*siblings, *others}
    assert "theirs.test:443" in suggested(None)[0].network[0].resources
    assert suggested("idle")[0].network == ()


@pytest.mark.parametrize("bounded", ["api.corp.test", "api.corp.test:443", "ap?.*.test", "**.api.corp.test"])
def test_no_suggestion_lifts_the_bounds_of_an_http_rule(sbx, state, bounded):
    siblings = {f"{name}.corp.test:443" for name in "abc"}
    refused(*siblings)
    refused(*siblings, "api.corp.test:443", sandbox="other")
    bound = f'[[network]]\ndecision = "allow"\nresources = ["{bounded}"]\nmethods = ["GET"]'
    sbx.write_policy(text=f'applies_to = "sandbox:build"\n{bound}')
    for sandbox in ("build", None):
        assert set(suggested(sandbox)[0].network[0].resources) == siblings
    assert suggested("other")[0].network[0].resources == ("*.corp.test:443",)


SHARED = [
    *("com", "test", "co.uk", "com.au", "foo.ck", "github.io", "pages.dev", "vercel.app", "herokuapp.com"),
    *("amazonaws.com", "s3.amazonaws.com", "us-east-1.amazonaws.com", "s3.eu-west-1.amazonaws.com"),
    *("blob.core.windows.net", "storage.googleapis.com", "cloudfront.net", "r2.cloudflarestorage.com"),
    *("azurewebsites.net", "ngrok-free.app", "1.2.3.nip.io", "atlassian.net"),
    *("githubusercontent.com", "xn--p1ai"),
]


@pytest.mark.parametrize("domain", ["example.com", "cdn.example.co.uk", "github.com", "corp.test"])
def test_a_domain_with_one_owner(domain):
    assert has_one_owner(domain)


def test_a_suggestion_allows_what_was_seen_and_no_stranger():
    assert [domain for domain in SHARED if has_one_owner(domain)] == []
    labels, parents = st.sampled_from("abcde"), st.sampled_from([*SHARED[:6], "example.com", "a.example.com"])

    @given(st.lists(st.builds("{}.{}".format, labels, parents), min_size=1, max_size=40))
    def check(hosts):
        wanted = suggest.Counter(Target(host, 443) for host in hosts)
        entries = list(suggest._widened(wanted, HttpLimitedHosts(Engine([]), None)))
        policy = parse_policy(suggest.as_policy_text(suggest.Suggestion(entries, {}), None), "suggested.toml")
        view = Engine([policy]).network(Subject())
        assert all(
            view.connect(Target(host, 443)).allowed and not view.connect(Target(host, 22)).allowed for host in hosts
        )
        assert not any(view.connect(Target(f"stranger.{domain}", 443)).allowed for domain in SHARED)

    check()
