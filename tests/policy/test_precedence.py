import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.policy.engine import Engine
from sbx.policy.model import Decision, Governance, Grant, GrantKind, Subject, Verdict, default_deny
from sbx.policy.network.hosts import Target
from sbx.policy.network.remedies import network_remedy, refusal_text
from support.engines import allow, deny, policy, view

API = Target("api.example.com", 443)
ACME = Governance("acme", "Write to the platform team")
BUILD = Subject("build", "ci")


def test_with_no_rule_everything_is_denied():
    assert Engine([]).network(BUILD).connect(API) == default_deny("domain-blocked")


def test_a_decision_names_its_rule_policy_and_source():
    assert view(allow("**")).connect(API) == Decision(
        Verdict.ALLOW, "domain-allowed", "", "allowing", "local-policy", "local"
    )
    assert view(allow("**", name="everything")).connect(API).rule == "everything"
    refusal = Engine([policy(deny("**"), source="kit")]).network(BUILD).connect(API)
    assert (refusal.rule, refusal.reason) == ("domain-blocked", "denied by kit:denying")


RULES = st.tuples(
    st.sampled_from([allow, deny]),
    st.sampled_from(["api.example.com", "*.example.com", "**:443", "other.example", "api.example.com:80"]),
    st.sampled_from(["local", "kit", "org"]),
    st.sampled_from(["all", "sandbox:build", "sandbox:other", "profile:ci", "profile:build"]),
)


@given(st.lists(RULES, max_size=6), st.booleans())
def test_any_deny_wins_then_any_active_allow_whatever_the_order(rules, governed):
    matching = [
        (kind, source)
        for kind, resource, source, scope in rules
        if resource in ("api.example.com", "*.example.com", "**:443")
        and scope in ("all", "sandbox:build", "profile:ci")
    ]
    granted = any(source == "org" or not governed for _, source in matching)
    expected = granted and all(kind is allow for kind, _ in matching)
    policies = [policy(kind(resource), source=source, scope=scope) for kind, resource, source, scope in rules]
    for ordered in (policies, policies[::-1]):
        assert Engine(ordered, governance=ACME if governed else None).network(BUILD).connect(API).allowed == expected


def test_a_refusal_answers_everything():
    broken = Decision(Verdict.DENY, "policy-error", "a file does not load")
    engine = Engine([policy(allow("**"))], refusal=broken)
    network = engine.network(BUILD._replace(audit=True))
    answers = [network.connect(API), network.request(API, "GET", "/"), network.lookup(API.host)[0]]
    assert [*answers, engine.filesystem(BUILD, "/src", "read")] == [broken] * 4


def test_audit_mode_and_approvals_lift_only_the_default_deny():
    grant = Grant("g", "build", GrantKind.NETWORK, str(API))
    for subject, grants in ((BUILD._replace(audit=True), []), (BUILD, [grant])):
        assert Engine([], grants=grants).network(subject).connect(API).allowed
        assert not Engine([policy(deny("**"))], grants=grants).network(subject).connect(API).allowed
        assert not Engine([], grants=grants, governance=ACME).network(subject).connect(API).allowed
        assert not Engine([], grants=grants).network(Subject("other")).connect(API).allowed


@pytest.mark.parametrize(
    ("rules", "answered"),
    [
        ([], False),
        ([allow("api.example.com:8443")], True),
        ([allow("**"), deny("api.example.com:443")], True),
        ([allow("api.example.com:443"), deny("api.example.com:443")], False),
        ([allow("**:443"), deny("*.example.com")], False),
    ],
)
def test_a_name_is_looked_up_only_if_some_port_is_open(rules, answered):
    assert view(*rules).lookup(API.host)[0].allowed == answered


@pytest.mark.parametrize(
    ("policies", "governance", "remedy"),
    [
        ([], None, "sbx policy allow network api.example.com:443 --sandbox build"),
        ([policy(deny("**"))], None, "sbx policy rm network --id denying"),
        ([], ACME, "ask acme, which manages this machine's policy"),
    ],
)
def test_a_refusal_says_what_would_lift_it(policies, governance, remedy):
    decision = Engine(policies, governance=governance).network(BUILD).connect(API)
    assert network_remedy(decision, BUILD, API, governance) == remedy
    text = refusal_text(decision, "api\x1b[2J", remedy, governance)
    assert f"  try: {remedy}\n" in text
    assert "\x1b" not in text
