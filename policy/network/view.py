"""Network decisions for one subject: the name, then each address, then each HTTP request."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from ..model import (
    APPROVED,
    AUDITED,
    DEFAULT_DENY,
    Cause,
    Decision,
    Grant,
    NetworkRule,
    Policy,
    Verdict,
    built_in_refusal,
    decided_by,
    default_deny,
)
from . import http_rules
from .addresses import LOOPBACK, Address, AddressClass, carried, classify
from .hosts import LOCALHOST, Target, as_address
from .index import HostIndex
from .packed_rules import PackedIndex, PackedRules
from .patterns import HostPattern, parse_pattern

K = TypeVar("K")
V = TypeVar("V")

_REMEMBERED = 1024
_NO_RULE = default_deny("domain-blocked")
_AUDITED = Decision(Verdict.ALLOW, AUDITED, f"{DEFAULT_DENY}, let through in audit mode", cause=Cause.AUDIT)


OWN_LISTENER = built_in_refusal("address-blocked", "one of the daemon's own listeners")

IsOwnListener = Callable[[Address, int], bool]


class _Hit(NamedTuple):
    """A rule, one of whose patterns matches a target."""

    pattern: HostPattern
    rule: NetworkRule
    policy: Policy

    @property
    def decision(self) -> Decision:
        return decided_by(
            self.policy, self.rule, "domain-blocked" if self.rule.decision == "deny" else "domain-allowed"
        )


class RuleIndex(Protocol):
    """A policy's network rules, filed by host. Each lookup gives the most specific patterns first."""

    def for_host(self, host: str) -> Iterable[tuple[HostPattern, NetworkRule]]: ...

    def for_address(self, address: Address) -> Iterable[tuple[HostPattern, NetworkRule]]: ...


def index_policy(policy: Policy) -> RuleIndex:
    if isinstance(policy.network, PackedRules):
        return PackedIndex(policy.network)
    return HostIndex((parse_pattern(resource), rule) for rule in policy.network for resource in rule.resources)


def known_addresses(target: Target) -> Sequence[Address]:
    """The addresses of a target that needs no lookup: `localhost`, or an address itself."""
    if target.host == LOCALHOST:
        return LOOPBACK
    address = as_address(target.host)
    return () if address is None else (address,)


def request_text(target: Target, method: str, path: str) -> str:
    """How an approval names one HTTP request."""
    return f"{method.upper()} {target}{path.partition('?')[0]}"


class NetworkView:
    """The network rules that apply to one subject. With a `refusal`, that is the answer to everything."""

    def __init__(
        self,
        indexed: Sequence[tuple[Policy, RuleIndex]],
        *,
        governed: bool,
        audit: bool,
        grants: Iterable[Grant],
        refusal: Decision | None,
    ) -> None:
        self._indexed = indexed
        self._governed = governed
        self._refusal = refusal
        self._fallback = _AUDITED if audit and not governed else _NO_RULE
        self._grants = {} if governed else {grant.resource: grant for grant in grants}
        # A view never changes, and traffic goes to the same few places again and again. An `lru_cache` of each method
        # would refer back to the view, and so keep a replaced list in memory until the garbage collector came by.
        self._connections: dict[Target, Decision] = {}
        self._address_refusals: dict[tuple[Target, Address], Decision | None] = {}
        self._must_reads: dict[Target, bool] = {}
        self._known_hits: dict[Target, list[_Hit]] = {}

    def decide(
        self, target: Target, methods: Sequence[str] = (), path: str = "", is_own_listener: IsOwnListener | None = None
    ) -> Decision:
        """The decision on a connection or, with `methods`, on one HTTP request. Nothing is looked up or spent.

        A request has several methods when a header asks the origin to take another, and then all must pass.
        """
        decisions = [self.request(target, method, path) for method in methods] or [self.connect(target)]
        for decision in decisions:
            if not decision.allowed:
                return decision
        if is_own_listener and any(is_own_listener(address, target.port) for address in known_addresses(target)):
            return OWN_LISTENER
        # An approval is reported if any method needed it, so that one for a single use is spent.
        return next((decision for decision in decisions if decision.cause is Cause.APPROVAL), decisions[0])

    def connect(self, target: Target) -> Decision:
        """Judge a name before anything is looked up. A target that is an address is judged by its class as well."""
        return self._connections.get(target) or _remember(self._connections, target, self._connect(target))

    def address_refusal(self, target: Target, address: Address) -> Decision | None:
        """Why an allowed target may not be reached at this address, if it may not."""
        try:
            return self._address_refusals[target, address]
        except KeyError:
            return _remember(self._address_refusals, (target, address), self._address_refusal(target, address))

    def _connect(self, target: Target) -> Decision:
        hits = self._hits(target)
        # A host allow is named before an HTTP allow, as it is the one that lets every request through.
        host_allow = _first((hit for hit in hits if not hit.rule.methods), "allow")
        decision = self._host_deny(hits) or host_allow or _first(hits, "allow") or self._unmatched(target)
        if not decision.allowed:
            return decision
        refusals = [self.address_refusal(target, address) for address in known_addresses(target)]
        # `localhost` has two addresses, and one that passes is enough.
        if refusals and None not in refusals:
            return refusals[0] or decision
        return decision

    def _address_refusal(self, target: Target, address: Address) -> Decision | None:
        if deny := self._host_deny(self._address_hits(address, target.port)):
            return deny._replace(reason=f"{deny.reason} (address {address})")
        name_allows = [hit for hit in self._hits(target) if hit.rule.decision == "allow"]
        for inner in carried(address):
            place = classify(inner)
            if not self._opens(target, name_allows, inner, place):
                named = LOCALHOST if place.kind == "loopback" else str(inner)
                return Decision(
                    Verdict.DENY,
                    "address-blocked",
                    f"{place.kind} address {inner}",
                    remedy=str(Target(named if place.needs_own_rule else target.host, target.port)),
                    cause=Cause.ADDRESS_CLASS,
                )
        return None

    def must_read(self, target: Target) -> bool:
        """Whether the verdict on an allowed connection depends on the requests inside it."""
        if (known := self._must_reads.get(target)) is None:
            return _remember(self._must_reads, target, self._must_read(target))
        return known

    def _must_read(self, target: Target) -> bool:
        hits = self._hits(target)
        if any(hit.rule.methods and hit.rule.decision == "deny" for hit in hits):
            return True
        return bool(hits) and all(hit.rule.methods for hit in hits)

    def request(self, target: Target, method: str, path: str) -> Decision:
        """Judge one HTTP request. An HTTP allow opens only what it matches, and cannot narrow a host allow."""
        decision = self.connect(target)
        if not decision.allowed or not self.must_read(target):
            return decision
        hits = self._hits(target)
        allows = []
        for segments in http_rules.path_interpretations(path):
            matching = [
                hit for hit in hits if not hit.rule.methods or http_rules.covers(hit.rule, method.upper(), segments)
            ]
            if deny := _first(matching, "deny"):
                return deny
            # Sorting puts host allows first, as in `connect`.
            allows.append(_first(sorted(matching, key=lambda hit: bool(hit.rule.methods)), "allow"))
        if allows[0] and None not in allows:
            return allows[0]
        return self._unmatched(target, request_text(target, method, path))

    def patterns_to_remove(self, target: Target, rule_id: str) -> tuple[list[str], bool]:
        """The patterns to take out of a deny that also covers other hosts, and whether an allow is still needed."""
        hits = self._hits(target)
        patterns = [str(hit.pattern) for hit in hits if hit.rule.id == rule_id and len(hit.rule.resources) > 1]
        return patterns, not (_first(hits, "allow") or self._unmatched(target).allowed)

    def lookup(self, host: str) -> tuple[Decision, int]:
        """Judge a DNS question, which has no port: the name is answered if some port is open. Also gives that port."""
        hits = self._hits_on_any_port(host)
        ports = {hit.pattern.port for hit in hits if hit.pattern.port}
        ports |= {int(text.rpartition(":")[2]) for text in self._grants if text.rpartition(":")[0] == host}
        unnamed_port = next(port for port in range(65535, 0, -1) if port not in ports)
        decisions = [(self.connect(Target(host, port)), port) for port in (unnamed_port, *sorted(ports))]
        return next((pair for pair in decisions if pair[0].allowed), decisions[0])

    def _opens(self, target: Target, name_allows: list[_Hit], address: Address, place: AddressClass) -> bool:
        """Whether the rules open an address of this class: a private one to an exact name, loopback to its own rule."""
        if place.kind == "public":
            return True
        # An HTTP allow on an address must not open it to other names, whose requests that rule would never see.
        is_target = target.host in (str(address), LOCALHOST if place.kind == "loopback" else None)
        allows = [
            hit.pattern
            for hit in self._address_hits(address, target.port)
            if hit.rule.decision == "allow" and (is_target or not hit.rule.methods)
        ]
        approved = str(target) in self._grants
        if place.needs_own_rule:
            named = any(pattern.network is None or pattern.network.prefixlen >= place.widest for pattern in allows)
            return named or (approved and is_target and place.kind == "loopback")
        return bool(allows) or approved or any(hit.pattern.kind in ("name", "everything") for hit in name_allows)

    def _unmatched(self, target: Target, request: str = "") -> Decision:
        if grant := self._grants.get(request) or self._grants.get(str(target)):
            return Decision(Verdict.ALLOW, APPROVED, rule_id=grant.id, source="local", cause=Cause.APPROVAL)
        return self._fallback

    def _host_deny(self, hits: Iterable[_Hit]) -> Decision | None:
        return self._refusal or _first((hit for hit in hits if not hit.rule.methods), "deny")

    def _hits(self, target: Target) -> list[_Hit]:
        if (hits := self._known_hits.get(target)) is None:
            hits = [hit for hit in self._hits_on_any_port(target.host) if hit.pattern.port in (None, target.port)]
            _remember(self._known_hits, target, hits)
        return hits

    def _hits_on_any_port(self, host: str) -> list[_Hit]:
        return [
            _Hit(pattern, rule, policy)
            for policy, index in self._indexed
            for pattern, rule in index.for_host(host)
            if policy.is_active(rule.decision, self._governed)
        ]

    def _address_hits(self, address: Address, port: int) -> list[_Hit]:
        return [
            _Hit(pattern, rule, policy)
            for policy, index in self._indexed
            for pattern, rule in index.for_address(address)
            if pattern.port in (None, port) and policy.is_active(rule.decision, self._governed)
        ]


def _remember(known: dict[K, V], key: K, value: V) -> V:
    if len(known) >= _REMEMBERED:
        known.clear()
    known[key] = value
    return value


def _first(hits: Iterable[_Hit], decision: str) -> Decision | None:
    return next((hit.decision for hit in hits if hit.rule.decision == decision), None)
