"""Hosts that are open to some HTTP requests only. A plain allow on such a host opens it to all."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..engine import Engine
from ..model import NetworkRule, Policy, Subject
from . import rule_search
from .hosts import Target
from .index import HostIndex
from .patterns import HostPattern, parse_pattern


class HttpLimit(NamedTuple):
    """One host pattern of an allow that names methods or paths, with the rule and the policy that it is in."""

    pattern: HostPattern
    rule: NetworkRule
    policy: Policy


def covers_every_request(rule: NetworkRule) -> bool:
    """Whether a rule is for whole hosts: it has no methods, or has every method and every path."""
    return not rule.methods or ("ANY" in rule.methods and (not rule.paths or "/**" in rule.paths))


class HttpLimitedHosts:
    """The hosts of the active HTTP allows: those for one subject, or with None those for any."""

    def __init__(self, engine: Engine, subject: Subject | None) -> None:
        policies = engine.policies_for(subject) if subject else engine.policies
        self._policies = [policy for policy in policies if policy.is_active("allow", engine.governed)]
        self._limits = [
            HttpLimit(parse_pattern(resource), rule, policy)
            for policy in self._policies
            for rule in rule_search.http_rules(policy.network)
            if rule.decision == "allow"
            for resource in rule.resources
        ]
        self._index = HostIndex((limit.pattern, None) for limit in self._limits)

    def lifted_by(self, patterns: Sequence[HostPattern]) -> Iterator[HttpLimit]:
        """The limits that a plain allow on these patterns would lift, on some host and port."""
        for limit in self._limits:
            if covers_every_request(limit.rule) or not any(_overlap(limit.pattern, one) for one in patterns):
                continue
            if self.lifting_rule(limit.pattern, limit.policy.scope) is None:
                yield limit

    def lifting_rule(self, limited: HostPattern, scope: str) -> NetworkRule | None:
        """An allow that already opens all of a pattern to every request, for all who are in `scope`."""
        for policy in (policy for policy in self._policies if policy.scope in ("all", scope)):
            for _, rule, patterns in rule_search.around(policy.network, limited):
                opens = rule.decision == "allow" and covers_every_request(rule)
                if opens and any(_contains(parse_pattern(pattern), limited) for pattern in patterns):
                    return rule
        return None

    def on(self, target: Target) -> bool:
        """Whether an HTTP allow covers this host and port."""
        return any(pattern.port in (None, target.port) for pattern, _ in self._index.for_host(target.host))

    def below(self, parent: Target) -> bool:
        """Whether `*.PARENT` covers any such host."""
        children = HostPattern("wildcard", f"*.{parent.host}", parent.port)
        return any(_overlap(limit.pattern, children) for limit in self._limits)


def _covers_host(pattern: HostPattern, host: str) -> bool:
    return any(HostIndex([(pattern, None)]).for_host(host))


def _contains(outer: HostPattern, inner: HostPattern) -> bool:
    """Whether `outer` is sure to cover all that `inner` does."""
    if outer.port not in (None, inner.port):
        return False
    if inner.is_one_host:
        return _covers_host(outer, inner.host)
    below_outer = outer.host.startswith("**.") and inner.host.endswith(outer.host.removeprefix("**"))
    return outer.kind == "everything" or outer.host == inner.host or below_outer


def _overlap(one: HostPattern, other: HostPattern) -> bool:
    """Whether some host and port may match both patterns."""
    if one.port and other.port and one.port != other.port:
        return False
    if one.is_one_host:
        return _covers_host(other, one.host)
    if other.is_one_host:
        return _covers_host(one, other.host)
    if "everything" in (one.kind, other.kind):
        return True
    if "range" in (one.kind, other.kind):
        # An HTTP allow is never on a range, and a wildcard covers no address.
        return False
    ours, theirs = one.host.split("."), other.host.split(".")
    while ours and theirs and "**" not in (ours[-1], theirs[-1]):
        if not _labels_overlap(ours.pop(), theirs.pop()):
            return False
    return ["**"] in (ours, theirs) or ours == theirs


def _labels_overlap(one: str, other: str) -> bool:
    """Two labels that both have wildcards are taken to overlap unless their fixed beginnings or ends differ."""
    ours, theirs = (re.split(r"\[.*?\]|[*?]", label) for label in (one, other))
    if len(ours) == 1:
        return fnmatchcase(one, other)
    if len(theirs) == 1:
        return fnmatchcase(other, one)
    beginnings_fit = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return beginnings_fit and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))
