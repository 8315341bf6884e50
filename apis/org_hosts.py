"""Where an organisation's rules on API calls rest on the hosts that a machine's own settings register."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..policy.api_families import FamilyEntry
from ..policy.commands import fits
from ..policy.engine import Engine
from ..policy.errors import SbxError
from ..policy.model import Policy
from ..policy.network.host_set import is_listed
from ..policy.network.hosts import Target
from ..policy.network.patterns import parse_pattern
from ..store.policies.packs import all_packs
from ..store.settings import Settings
from .family import ApiFamily, families
from .rules import rules_on_family


class Gap(NamedTuple):
    """An organisation's rule that a local setting can keep off some hosts.

    It is `serious` if such a host is known, or if the rule reaches no host at all without the setting.
    """

    sentence: str
    remedy: str
    serious: bool


def gaps(policies: Sequence[Policy], settings: Settings) -> Iterator[Gap]:
    """A gap for each guarded family of which the organisation names no host, or not all that `settings` register."""
    yield from _unnamed_contexts(policies)
    for entry, family, rule_id in _guarded_families(policies):
        named = _named(policies, entry)
        local = [host for host in settings.api_hosts.get(entry.setting, ()) if not _covers(named, host)]
        if named and not local:
            continue
        total = not named and not family.has_known_hosts
        where = ", ".join(local) or ("a host" if total else "a host other than the provider's own")
        yield Gap(
            f"the organisation's rule {rule_id} stops API calls to {where} only while the machine's own "
            f"{entry.setting} lists it",
            f'name the hosts in the organisation\'s policy: [api_hosts] {entry.name} = ["HOST:PORT"]',
            total or bool(local),
        )


def _unnamed_contexts(policies: Sequence[Policy]) -> Iterator[Gap]:
    named = [one.name for policy in policies for one in policy.server_names]
    for rule in (rule for one in policies if one.source == "org" for rule in one.commands if rule.action != "allow"):
        patterns = dict(rule.when).get("kube_context", ())
        if patterns and not any(fits(pattern, name) for pattern in patterns for name in named):
            yield Gap(
                f"the organisation's rule {rule.id} goes by a context's name, which each user chooses",
                'tie the name to its server in the organisation\'s policy: [kube_contexts] NAME = ["HOST:PORT"]',
                serious=True,
            )


def refuse_dropped_hosts(engine: Engine, before: Settings, after: Settings) -> None:
    """Raise if a change of settings would take a host out of the reach of an organisation's rule."""
    if engine.governance is None:
        return
    guarded = {entry: rule_id for entry, _, rule_id in _guarded_families(engine.policies)}
    # With no usable bundle, nothing says which rules the organisation has.
    unknown = engine.refusal and not any(policy.source == "org" for policy in engine.policies)
    for entry, _ in families():
        kept = (*after.api_hosts.get(entry.setting, ()), *_named(engine.policies, entry))
        dropped = [host for host in before.api_hosts.get(entry.setting, ()) if not _covers(kept, host)]
        if dropped and (unknown or entry in guarded):
            rule = "any rule" if unknown else f"the rule {guarded[entry]}"
            raise SbxError(
                f"{', '.join(dropped)} must stay in {entry.setting}: "
                f"{rule} of {engine.governance.organization} would no longer stop API calls there",
                "keep it in the list, or ask the organisation to name it under [api_hosts] in its policy",
            )


def _guarded_families(policies: Sequence[Policy]) -> Iterator[tuple[FamilyEntry, ApiFamily, str]]:
    """The families whose calls the organisation blocks or asks about, each with the id of one such rule."""
    refusing = [rule for one in policies if one.source == "org" for rule in one.commands if rule.action != "allow"]
    shipped = [rule for pack in all_packs() for rule in pack.commands] if refusing else []
    for entry, family in families():
        if family.is_http and (rule := next(rules_on_family(entry.name, refusing, shipped), None)):
            yield entry, family, rule.id


def _named(policies: Sequence[Policy], entry: FamilyEntry) -> tuple[str, ...]:
    return tuple(host for policy in policies for setting, host in policy.api_hosts if setting == entry.setting)


def _covers(patterns: tuple[str, ...], other: str) -> bool:
    """Whether the patterns are sure to match all that another does. A wildcard or a range needs its like."""
    pattern = parse_pattern(other)
    if any(one.host == pattern.host and one.port in (None, pattern.port) for one in map(parse_pattern, patterns)):
        return True
    # Only a pattern for every port matches port 0.
    return pattern.kind == "name" and is_listed(patterns, Target(pattern.host, pattern.port or 0))
