"""What to tell a person whose new network rule does less, or more, than it seems to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..policy.model import DEFAULT_SANDBOX, NetworkRule, Subject
from ..policy.network.hosts import Target
from ..policy.network.http_limited_hosts import HttpLimitedHosts, covers_every_request
from ..policy.network.patterns import parse_pattern
from ..store.snapshot import Snapshot


def some(items: Sequence[str]) -> str:
    """The first few of a list, and how many more there are."""
    shown = ", ".join(items[:3])
    return f"{shown} and {len(items) - 3} more" if len(items) > 3 else shown


def requests_covered(rule: NetworkRule) -> str:
    """The methods and paths of an HTTP rule, as `GET,HEAD /v1/**`. Empty for a rule on whole hosts."""
    return f"{','.join(rule.methods)} {' '.join(rule.paths)}".strip()


def one_label_wildcards(resources: Sequence[str]) -> str | None:
    """The note for `*.example.com`, which in most other tools covers names at any depth."""
    given = set(resources)
    shallow = [resource for resource in resources if resource.startswith("*.") and f"*{resource}" not in given]
    if not shallow:
        return None
    domain = parse_pattern(shallow[0]).host.removeprefix("*.")
    missed = f"deeper names such as a.b.{domain}, and {domain} itself"
    return f"* is one label in {some(shallow)}; {missed}, need '*{shallow[0]}'"


def lifted_limits(before: Snapshot, rule: NetworkRule, subject: Subject | None) -> Iterator[str]:
    """A warning for each HTTP allow whose limits a new local or kit rule lifts. With no `subject`, it is for all."""
    if rule.decision != "allow" or not covers_every_request(rule) or before.engine.governed:
        return
    patterns = [parse_pattern(resource) for resource in rule.resources]
    for limit in HttpLimitedHosts(before.engine, subject).lifted_by(patterns):
        yield (
            f"this allow covers every method and path, so it lifts the limit of {limit.pattern} to "
            f"{requests_covered(limit.rule)} (rule {limit.rule.id} in {limit.policy.name})"
        )


def idle_limits(snapshot: Snapshot, rule: NetworkRule, sandbox: str | None) -> Iterator[str]:
    """A warning for each host on which a new HTTP allow limits nothing, because the whole host is allowed."""
    if rule.decision != "allow" or covers_every_request(rule):
        return
    hosts = HttpLimitedHosts(snapshot.engine, None)
    for pattern in map(parse_pattern, rule.resources):
        if wider := hosts.lifting_rule(pattern, f"sandbox:{sandbox}" if sandbox else "all"):
            yield f"rule {wider.id} allows every request to {pattern}, and an HTTP allow cannot narrow it"


def overruled_allows(snapshot: Snapshot, rule: NetworkRule, sandbox: str | None) -> Iterator[str]:
    """A warning for each single host of a new allow that a deny covers."""
    if rule.decision != "allow":
        return
    view = snapshot.engine.network(snapshot.subject(sandbox or DEFAULT_SANDBOX))
    for pattern in map(parse_pattern, rule.resources):
        if pattern.is_one_host:
            decision = view.connect(Target(pattern.host, pattern.port or 443))
            if not decision.allowed and decision.rule_id:
                yield f"{pattern} is still {decision.reason}, as a deny always wins"
