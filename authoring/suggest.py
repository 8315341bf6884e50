"""Turning the hosts that no rule allowed into a policy file for a person to review."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..policy.errors import SbxError
from ..policy.model import Cause
from ..policy.network.addresses import carried, classify
from ..policy.network.hosts import LOCALHOST, Target, as_address, parse_target, split_port
from ..policy.network.http_limited_hosts import HttpLimitedHosts
from ..store.log import reader as log_reader
from ..store.log.events import matched_no_rule
from ..store.shared_domains import has_one_owner
from ..store.snapshot import Snapshot

# This many names directly below one domain, on one port, become a wildcard.
SIBLINGS = 3


class Entry(NamedTuple):
    """A host pattern, with the requests that it would have allowed and the hosts that a wildcard stands for."""

    resource: str
    times: int
    hosts: tuple[str, ...] = ()


class Suggestion(NamedTuple):
    """The allows that the log calls for.

    `left_out` maps a target to the reason why a person should decide on it separately.
    """

    entries: list[Entry]
    left_out: dict[str, str]


def suggest(snapshot: Snapshot, sandbox: str | None, since: float | None, *, exact: bool) -> Suggestion:
    wanted: Counter[Target] = Counter()
    left_out = {}
    limited = HttpLimitedHosts(snapshot.engine, snapshot.subject(sandbox) if sandbox else None)
    for (name, target), times in _unmatched(sandbox, since).items():
        now = snapshot.engine.network(snapshot.subject(name)._replace(audit=False)).connect(target)
        if (now.allowed or now.cause is Cause.NO_RULE) and limited.on(target):
            left_out[str(target)] = "HTTP rules bound this host, and an allow would lift them"
        elif now.cause is Cause.NO_RULE:
            if kind := _guarded_class(target.host):
                left_out[str(target)] = f"a {kind} address"
            else:
                wanted[target] += times
    entries = (Entry(str(target), times) for target, times in wanted.items()) if exact else _widened(wanted, limited)
    return Suggestion(sorted(entries, key=lambda entry: entry.resource.split(".")[::-1]), left_out)


def as_policy_text(suggestion: Suggestion, sandbox: str | None) -> str:
    lines = [
        "# Hosts that were asked for and that no rule allowed. The agent chose them: delete those you do not trust.",
        "version = 1",
        f"name = {json.dumps(f'suggested-{sandbox}' if sandbox else 'suggested')}",
        f"applies_to = {json.dumps(f'sandbox:{sandbox}' if sandbox else 'all')}",
    ]
    if suggestion.entries:
        lines += ["", "[[network]]", 'decision = "allow"', "resources = [", *map(_line, suggestion.entries), "]"]
    if suggestion.left_out:
        lines += ["", "# Left out:", *(f"#   {target}: {why}" for target, why in sorted(suggestion.left_out.items()))]
    return "\n".join(lines) + "\n"


def _line(entry: Entry) -> str:
    hosts = ", ".join(entry.hosts[:5]) + (f" and {len(entry.hosts) - 5} more" if len(entry.hosts) > 5 else "")
    return f"    {json.dumps(entry.resource)},  # {entry.times}x" + (f": {hosts}" if hosts else "")


def _unmatched(sandbox: str | None, since: float | None) -> Counter[tuple[str, Target]]:
    """How often each sandbox asked for each target that no rule matched. A name only looked up counts as port 443."""
    connections: Counter[tuple[str, Target]] = Counter()
    lookups: Counter[tuple[str, Target]] = Counter()
    for row in log_reader.counters(log_reader.Filter(sandbox, "network", since)):
        if not matched_no_rule(row):
            continue
        try:
            _, port = split_port(row.host)
            target = parse_target(row.host)
        except SbxError:
            # The client sent something that is no host, so no rule could name it.
            continue
        counter = connections if port else lookups
        counter[row.sandbox, target] += row.times
    connected = {(name, target.host) for name, target in connections}
    for (name, target), times in lookups.items():
        if (name, target.host) not in connected:
            connections[name, target] += times
    return connections


def _guarded_class(host: str) -> str:
    """The class of a host that only a rule of its own opens, such as `metadata`; empty for any other."""
    address = as_address(host)
    classes = map(classify, carried(address)) if address else ()
    return "loopback" if host == LOCALHOST else next((one.kind for one in classes if one.needs_own_rule), "")


def _widened(wanted: Counter[Target], limited: HttpLimitedHosts) -> Iterator[Entry]:
    """An entry for each target, or one wildcard for several names directly below one owner's domain."""
    families: dict[Target, list[Target]] = {}
    for target in wanted:
        parent = "" if as_address(target.host) else target.host.partition(".")[2]
        families.setdefault(Target(parent, target.port), []).append(target)
    for (parent, port), members in families.items():
        if len(members) >= SIBLINGS and parent and has_one_owner(parent) and not limited.below(Target(parent, port)):
            hosts = tuple(sorted(member.host for member in members))
            yield Entry(f"*.{parent}:{port}", sum(wanted[member] for member in members), hosts)
        else:
            yield from (Entry(str(member), wanted[member]) for member in members)
