"""A packed policy decides exactly as the same rules in plain form do."""

import gc
import random
import weakref
from ipaddress import ip_address

import pytest

from sbx.policy.engine import Engine
from sbx.policy.errors import SbxError
from sbx.policy.model import Governance, NetworkRule, Policy, Subject
from sbx.policy.network import patterns, rule_search
from sbx.policy.network.host_table import HostTable, pack
from sbx.policy.network.hosts import Target
from sbx.policy.network.http_limited_hosts import HttpLimitedHosts
from sbx.policy.network.packed_rules import PackedRules
from sbx.policy.network.remedies import network_remedy, refused_request
from support.host_lists import ADDRESSES, some_pattern, some_rule, some_target


def both_forms(chance):
    rules = tuple(some_rule(chance, number) for number in range(chance.choice((1, 4, 12, 60))))
    first, last = sorted(chance.choices((0, len(rules), chance.randint(0, len(rules))), k=2))
    table = HostTable(pack(rules[first:last]))
    packed = PackedRules(lambda: table, rules[:first], rules[last:])
    if chance.random() < 0.15:
        return rule_search.without_allows(rules), rule_search.without_allows(packed)
    return rules, packed


def answers(engine, target, address):
    view = engine.network(Subject())
    found = [view.lookup(target.host), view.must_read(target), view.address_refusal(target, address)]
    for methods, path in (((), ""), (("GET",), "/v1/a"), (("POST",), "/")):
        decision = view.decide(target, methods, path)
        refused = refused_request(view, target, methods, path)
        found += [decision, network_remedy(decision, Subject(), target, engine.governance, view, refused)]
    return found


@pytest.mark.parametrize("seed", range(8))
def test_the_verdict_rule_and_remedy_are_the_same(seed):
    chance = random.Random(seed)
    for _ in range(12):
        source, governance = chance.choice(("local", "kit", "org")), chance.choice((None, None, Governance("acme")))
        forms = both_forms(chance)
        plain, packed = (Engine([Policy("p", source, network=rules)], governance=governance) for rules in forms)
        for _ in range(40):
            target, address = some_target(chance), ip_address(chance.choice(ADDRESSES))
            assert answers(packed, target, address) == answers(plain, target, address), (target, address)


@pytest.mark.parametrize("seed", range(4))
def test_searches_find_the_same(seed):
    chance = random.Random(seed)
    for _ in range(12):
        plain, packed = both_forms(chance)
        assert tuple(packed) == plain and len(packed) == len(plain)
        assert rule_search.pattern_counts(packed) == rule_search.pattern_counts(plain)
        assert rule_search.http_rules(packed) == rule_search.http_rules(plain)
        assert not rule_search.deny_more(plain, [packed]) and not rule_search.deny_more(packed, [plain])
        assert rule_search.deny_more([NetworkRule("", "deny", ("new.invalid",))], [packed])
        limits = [HttpLimitedHosts(Engine([Policy("p", network=rules)]), None) for rules in (plain, packed)]
        for _ in range(15):
            pattern, rule_id = some_pattern(chance), chance.choice([*(rule.id for rule in plain), "r"])
            searches = {rule_search.naming: [pattern], rule_search.with_ports: pattern, rule_search.with_id: rule_id}
            for search, wanted in searches.items():
                assert [one[1:] for one in search(packed, wanted)] == [one[1:] for one in search(plain, wanted)]
            parsed = patterns.parse_pattern(pattern)
            assert limits[1].lifting_rule(parsed, "all") == limits[0].lifting_rule(parsed, "all"), pattern


def outcome(read, text):
    try:
        return read(text)
    except SbxError as error:
        return str(error)


def test_the_short_way_to_normal_form_agrees_with_the_long():
    chance = random.Random(1)
    words = ["a", "b-", "_", "A", "0", "1", "01", "0x1", "10", "128", "255", "256", "*", "**", "", "x" * 63, "x" * 64]
    endings = ["", "", "", ".", "/", "\n", ":0", ":080", ":443", ":65536", "/0", "/8", "/08", "/32", "/33", "/25:80"]
    texts = ["host.docker.internal", "host.docker.internal:80", "*.host.docker.internal", ".".join(["x" * 63] * 4)]
    for pool in (words, ["0", "0", "10", "128", "255", "256", "01"]):
        texts += [".".join(chance.choices(pool, k=chance.randint(1, 5))) + chance.choice(endings) for _ in range(5000)]
    for text in texts:
        expected = outcome(patterns._parse_any, text)
        assert outcome(patterns.parse_pattern, text) == expected
        assert outcome(patterns.normal_form, text) == str(expected)


def test_a_long_rule_reads_as_its_tuple():
    hosts = tuple(f"host{number}.test" for number in range(80_000))
    (rule,) = HostTable(pack([NetworkRule("long", "deny", hosts)]))
    assert rule.resources == hosts and len(rule.resources) == len(hosts)
    assert (rule.resources[:3], rule.resources[-1]) == (hosts[:3], hosts[-1])


def test_a_replaced_table_is_freed_without_the_garbage_collector():
    table = HostTable(pack([NetworkRule("one", "deny", ("a.test",))]))
    engine, alive = Engine([Policy("p", network=PackedRules([table].pop))]), weakref.ref(table)
    assert engine.network(Subject()).connect(Target("a.test", 443)).rule_id == "one"
    gc.disable()
    try:
        del engine, table
        assert alive() is None
    finally:
        gc.enable()
