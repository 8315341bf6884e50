"""Seeded network rules of every shape, over so few labels that they often overlap, and the text of large policies."""

import json

from sbx.policy.model import NetworkRule
from sbx.policy.network.hosts import Target
from sbx.policy.network.patterns import normal_form
from sbx.store.files import LARGE_BYTES

LABELS = ("a", "b", "ab", "ba", "abb", "a-b", "b1")
GLOBS = ("*", "a*", "*b", "?", "a?", "[ab]", "[!a]b", "a*b", "*-*", "b[0-9]")
ENDINGS = ("test", "example", "t1")
ADDRESSES = (
    *("10.0.0.1", "10.0.1.1", "192.0.2.7", "127.0.0.1", "169.254.169.254", "8.8.8.8", "::1", "2001:db8::1"),
    *("64:ff9b::c000:207", "2002:7f00:1::1", "2001:0:7f00:1::80ff:fffe", "2001:0:a00:1::f5ff:fffe"),
)
RANGES = (
    "10.0.0.0/8",
    "10.0.0.0/24",
    "10.0.0.1/32",
    "192.0.2.0/25",
    "127.0.0.0/8",
    "0.0.0.0/0",
    "2001:db8::/32",
    "::/0",
)


def some_name(chance):
    return ".".join([*chance.choices(LABELS, k=chance.randrange(4)), chance.choice(ENDINGS)])


def some_pattern(chance):
    labels = some_name(chance).split(".")
    match chance.randrange(20):
        case 0:
            host = chance.choice(("**", "localhost", "host.docker.internal", "*.localhost"))
        case 1 | 2:
            host = chance.choice(RANGES)
        case 3 | 4:
            host = f"[{address}]" if ":" in (address := chance.choice(ADDRESSES)) else address
        case 5 | 6 | 7:
            host = ".".join([chance.choice(("*", "**")), *labels])
        case 8 | 9 | 10 | 11 | 12:
            labels.insert(0, chance.choice(LABELS))
            labels[chance.randrange(len(labels))] = chance.choice(GLOBS)
            host = chance.choice(("", "", "**.")) + ".".join(labels)
        case _:
            host = ".".join(labels)
    return normal_form(host + chance.choice(("", "", ":443", ":80", ":65535")))


def some_rule(chance, number):
    patterns = [some_pattern(chance) for _ in range(chance.choice((1, 1, 1, 2, 5, 70)))]
    rule_id = chance.choice(("r{}", "rule-{}", 'é\t"#{}\\', "#r{}")).format(number)
    rule = NetworkRule(
        rule_id, chance.choice(("allow", "allow", "deny")), tuple(patterns), chance.choice(("", "", "n\n"))
    )
    if chance.random() < 0.2 and (hosts := tuple(one for one in patterns if "/" not in one)):
        return rule._replace(resources=hosts, methods=(chance.choice(("GET", "ANY")),), paths=("/v1/**",)[: number % 2])
    return rule


def some_target(chance):
    host = chance.choice((*ADDRESSES, "localhost")) if chance.random() < 0.3 else some_name(chance)
    return Target(host, chance.choice((443, 80, 22)))


def filler(prefix="listed"):
    """Enough hosts to make a policy large."""
    return [f"{prefix}{number}.{'x' * 40}.test" for number in range(LARGE_BYTES // 50)]


def one_rule(hosts, decision="deny"):
    return f'[[network]]\ndecision = "{decision}"\nresources = [\n' + "".join(f'  "{one}",\n' for one in hosts) + "]\n"


def many_rules(hosts, decision="deny"):
    return "".join(f'[[network]]\ndecision = "{decision}"\nresources = ["{host}"]\n\n' for host in hosts)


def inline_rules(hosts, decision="deny"):
    return f'network = [{{decision = "{decision}", resources = {json.dumps(list(hosts))}}}]\n'
