"""Command rules, applied to API calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product

from ..policy.commands import Match, covers_words, fits, strictest_match
from ..policy.model import Cause, CommandRule, Decision, Policy, Verdict, built_in_refusal
from .family import spelling_of
from .request import ApiCall

UNREADABLE = "api-unreadable"
DRY_RUN = "dry-run"


class ApiGuard:
    """The command rules of one subject, packs included, as they apply to API operations."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = [one._replace(commands=tuple(_without_choices(one.commands))) for one in policies]
        self._matches = lru_cache(maxsize=2048)(self._find_matches)
        self._guarded = lru_cache(maxsize=1024)(self._find_guarded)

    def guards(self, service: str) -> bool:
        """Whether any operation of a service is blocked or asked about, other than by a pack's catch-all.

        Only then is a call in doubt refused. A catch-all spans every service, and so much that is no modelled call.
        """
        return bool(self._guarded(service))

    def judge(self, call: ApiCall) -> list[tuple[str, Decision]]:
        """Each of a call's operations that some rule bears on, with its decision. A refusal comes first."""
        judged = []
        for names in call.operations:
            matches = {name: self._matches(self._respelled(name)) for name in names}
            decision = strictest_match(match for found in matches.values() for match in found)
            if not decision.rule_id:
                continue
            name = next(name for name in names if any(rule.id == decision.rule_id for _, rule in matches[name]))
            if call.dry_run and not decision.allowed:
                decision = decision._replace(verdict=Verdict.ALLOW, reason=DRY_RUN, remedy="", cause=Cause.DRY_RUN)
            judged.append((name, decision))
        return sorted(judged, key=lambda pair: -pair[1].verdict.strictness)

    def _respelled(self, operation: str) -> str:
        """The operation in a rule's letter case, for origins that are careless of case."""
        guarded = self._guarded(operation.rpartition(":")[0])
        return operation if self._matches(operation) else guarded.get(operation.lower(), operation)

    def _find_matches(self, operation: str) -> list[Match]:
        spelling = spelling_of(operation)
        return [
            (policy, rule)
            for name in spelling.aliases(operation)
            for policy, rule in _bearing_on(self._policies, name)
            if not spelling.spares(rule, name)
        ]

    def _find_guarded(self, service: str) -> dict[str, str]:
        """Operations of a service that are refused, by their names in lower case. `X` stands in for a wildcard."""
        samples = dict.fromkeys(f"{service}:{name.replace('*', 'X')}" for name in self._sample_names(service))
        return {one.lower(): one for one in samples if not strictest_match(self._find_matches(one)).allowed}

    def _sample_names(self, service: str) -> Iterator[str]:
        """For each rule that refuses, the operations of this service that it might be about."""
        for rule in (rule for policy in self._policies for rule in policy.commands if rule.action != "allow"):
            for pattern in (choice for patterns in rule.api for choice in patterns.split("|")):
                start, _, name = pattern.rpartition(":")
                is_catch_all = rule.shipped and "*" in start
                if fits(start, service) and not is_catch_all:
                    yield name
            if not rule.api and not rule.shipped:
                for words in rule.spellings:
                    yield from spelling_of(service).names_in(words)


def _without_choices(rules: Sequence[CommandRule]) -> Iterator[CommandRule]:
    """Expand the `a|b` choices in the packs' commands, so that they can be compared with a user's rule.

    A user's rule that covers the whole command of a shipped rule inherits its `api`. So `kubectl|oc delete` becomes
    one rule for each program, and a rule on `kubectl delete` covers the first. `delete-*|terminate-*` stays one rule
    with two spellings, because a rule on `delete-*` alone must not inherit the operations of both.
    """
    for rule in rules:
        if not (rule.shipped and rule.api):
            yield rule
            continue
        for program in rule.command[0].split("|"):
            first, *others = product([program], *(word.split("|") for word in rule.command[1:]))
            yield rule._replace(command=first, also=(*others, *rule.also))


def _bearing_on(policies: Iterable[Policy], operation: str) -> list[Match]:
    """The rules, of packs and users alike, that bear on an operation such as `aws:ec2:TerminateInstances`.

    A rule with no `api` of its own bears on the operation that its words spell, and on those of a shipped rule whose
    whole command it covers. The wire shows no options or context, so an allow that depends on them excuses nothing,
    while a block that depends on a context holds.
    """
    rules = [(policy, rule) for policy in policies for rule in policy.commands]
    named = [(policy, rule) for policy, rule in rules if any(fits(pattern, operation) for pattern in rule.api)]
    shipped = [rule for _, rule in named if rule.shipped]
    implied = [(policy, rule) for policy, rule in rules if not rule.api and _implies(rule, operation, shipped)]
    return [(policy, rule) for policy, rule in named + implied if not (rule.action == "allow" and rule.when)]


def _implies(rule: CommandRule, operation: str, shipped: Sequence[CommandRule]) -> bool:
    """Whether a user's rule with no `api` stands for an operation. `shipped` are the packs' rules that name it."""
    if rule.shipped or rule.finding or (rule.action == "allow" and rule.unless):
        return False
    for spelling in rule.spellings:
        words = [word for word in spelling if not word.startswith("-")]
        options = {word for word in spelling if word.startswith("-")} | set(rule.requires_any)
        if not options and spelling_of(operation).spells(words, operation):
            return True
        for other in shipped:
            if not other.also and options <= set(other.requires_any) and covers_words(words, other.command):
                return True
    return False


def rules_on_family(name: str, rules: Iterable[CommandRule], shipped: Sequence[CommandRule]) -> Iterator[CommandRule]:
    """Those of a user's rules that bear on some operation of a family. `shipped` are the packs' rules."""

    def operations(rule: CommandRule) -> list[str]:
        return [pattern for pattern in rule.api if pattern.startswith(f"{name}:")]

    named = [(operation, other) for other in _without_choices(shipped) for operation in operations(other)]
    for rule in rules:
        if rule.api:
            bears = bool(operations(rule))
        else:
            spelt = any(any(spelling_of(name).names_in(words)) for words in rule.spellings)
            bears = spelt or any(_implies(rule, operation, [other]) for operation, other in named)
        if bears:
            yield rule


def unreadable(doubt: str) -> Decision:
    """The refusal of a call to a guarded service whose operation cannot be determined."""
    return built_in_refusal(UNREADABLE, f"the call cannot be checked against the command rules, as {doubt}")
