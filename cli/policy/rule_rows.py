"""Rules of every type in one shape, for listing."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...policy.model import APPROVED, CommandRule, Policy
from ...policy.network import rule_search

_TYPE_ORDER = ("network", "http", "filesystem:read", "filesystem:write", "command", "git", "identity")


class RuleRow(NamedTuple):
    """A rule as it is listed.

    `type` is one of `network`, `http`, `filesystem:read`, `filesystem:write`, `command`, `git` and `identity`.
    """

    policy: Policy
    id: str
    name: str
    type: str
    decision: str
    resources: Sequence[str]
    active: bool
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    description: str = ""
    # For a row that stands for many rules in a summary, the number of their resources.
    total: int = 0
    conditions: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def status(self) -> str:
        return "active" if self.active else "inactive"

    @property
    def family(self) -> str:
        """The word that `sbx policy rm` takes for this rule."""
        return "network" if self.type == "http" else self.type.partition(":")[0]

    @property
    def created_via(self) -> str:
        """The rule's origin, in Docker's words. A preset's rule is known by its id, an approval's by its name."""
        if self.policy.source != "local":
            return "provisioned"
        if self.id.startswith("default-"):
            return "default"
        return "approval" if self.name == APPROVED else "added"

    @property
    def protocols(self) -> set[str]:
        """UDP is always refused, so a deny on a host holds for it too, and no allow does."""
        if self.family != "network":
            return set()
        return {"tcp", "udp"} if (self.type, self.decision) == ("network", "deny") else {"tcp"}

    @property
    def remove_command(self) -> str:
        editable = self.policy.source == "local" and self.policy.file and self.type != "identity"
        return f"sbx policy rm {self.family} --id {shlex.quote(self.id)}" if editable else ""

    def as_json(self) -> dict[str, object]:
        scope = self.policy.scope
        actions = {
            "network": ["net:connect:tcp"],
            "http": [f"http:request:{method.lower()}" for method in self.methods],
            "command": ["command:run"],
            "git": ["git:write"],
            "identity": ["proxy:login"],
        }.get(self.type, [f"fs:mount:{self.type.partition(':')[2]}"])
        entry: dict[str, object] = {
            "id": self.id,
            "name": self.name or self.id,
            "policy_id": self.policy.name,
            "policy_name": self.policy.name,
            "scope": "global" if scope == "all" else scope,
            "applies_to": scope,
            "resource_type": self.type,
            "decision": self.decision,
            "resources": tuple(self.resources),
            "source": self.policy.source,
            "origin": "scoped" if scope.startswith("sandbox:") and self.policy.source != "org" else self.policy.source,
            "layer": "org" if self.policy.source == "org" else "local",
            "status": self.status,
            "editable": bool(self.remove_command),
            "actions": actions,
        }
        if scope.startswith("sandbox:"):
            entry["sandbox_id"] = scope.removeprefix("sandbox:")
        if self.methods:
            targets = [{"host": host, "path": path} for host in self.resources for path in self.paths or ("/**",)]
            entry |= {"methods": self.methods, "http_targets": targets}
        if self.conditions:
            entry["conditions"] = dict(self.conditions)
        if self.description:
            entry["description"] = self.description
        return entry


def rows_of(policy: Policy, governed: bool) -> Iterator[RuleRow]:
    for net in policy.network:
        kind = "http" if net.methods else "network"
        active = policy.is_active(net.decision, governed)
        yield RuleRow(policy, net.id, net.name, kind, net.decision, net.resources, active, net.methods, net.paths)
    for mount in policy.filesystem:
        active = policy.is_active(mount.decision, governed)
        for action in mount.actions:
            yield RuleRow(policy, mount.id, mount.name, f"filesystem:{action}", mount.decision, mount.resources, active)
    for rule in policy.commands:
        decision = "deny" if rule.action == "block" else rule.action
        active = policy.is_active(rule.action, governed)
        words = (rule_text(rule._replace(when=())),)
        row = RuleRow(policy, rule.id, rule.id, "command", decision, words, active, description=rule.description)
        yield row._replace(conditions=rule.when)
    for entry in policy.git:
        row = RuleRow(policy, entry.id, entry.id, "git", "confine", (entry.repository,), True)
        yield row._replace(conditions=(("branch", entry.branches),))
    for one in policy.identities:
        row = RuleRow(
            policy, one.sandbox, one.sandbox, "identity", "allow", one.subjects, policy.is_active("allow", governed)
        )
        yield row._replace(conditions=(("issuer", (one.issuer.name,)), ("audience", (one.audience,))))


def rule_text(rule: CommandRule) -> str:
    """A command rule's words, then its conditions."""
    words = f"writes {rule.writes}" if rule.writes else " ".join(rule.command)
    return words + conditions_text(rule.when)


def conditions_text(conditions: Iterable[tuple[str, Sequence[str]]]) -> str:
    listed = " and ".join(f"{name}={'|'.join(patterns)}" for name, patterns in conditions)
    return listed and f" where {listed}"


def summary_rows(policy: Policy, governed: bool) -> Iterator[RuleRow]:
    """As `rows_of`, but with one row for all the network rules of a type and a decision. There may be a million."""
    for (kind, decision), total in rule_search.pattern_counts(policy.network).items():
        yield RuleRow(policy, "", "", kind, decision, (), policy.is_active(decision, governed), total=total)
    yield from (row._replace(policy=policy) for row in rows_of(policy._replace(network=()), governed))


def rows_with_id(policy: Policy, governed: bool, rule_id: str) -> list[RuleRow]:
    network = [found.rule for found in rule_search.with_id(policy.network, rule_id)]
    return [
        row._replace(policy=policy) for row in rows_of(policy._replace(network=network), governed) if row.id == rule_id
    ]


def summary(rows: Iterable[RuleRow]) -> str:
    """Resources counted by type, as in `network: 30 allow, 1 deny; filesystem read: 1 allow`."""
    counts: Counter[tuple[str, str]] = Counter()
    for row in rows:
        counts[row.type, row.decision] += row.total or len(row.resources)
    parts = []
    for kind in _TYPE_ORDER:
        if found := [
            f"{counts[kind, word]} {word}" for word in ("allow", "ask", "deny", "confine") if counts[kind, word]
        ]:
            parts.append(f"{kind.replace(':', ' ')}: {', '.join(found)}")
    return "; ".join(parts)
