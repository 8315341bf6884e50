"""Command rules, applied to API calls."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from ..policy.commands import Match, api_matches, fits, strictest_match
from ..policy.model import Cause, CommandRule, Decision, Policy, Verdict, built_in_refusal
from .request import ApiCall

UNREADABLE = "api-unreadable"
DRY_RUN = "dry-run"

# The guarded operations that the AWS command line has renamed, as their commands would spell them.
_RENAMED = {
    "aws:emr:TerminateJobFlows": "aws:emr:TerminateClusters",
    "aws:socialmessaging:DeleteWhatsAppMessageMedia": "aws:socialmessaging:DeleteWhatsappMediaMessage",
}
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s$)[a-z])")


class ApiGuard:
    """The command rules of one subject. A family is the start of operations' names: `aws:ec2` or `kubernetes`."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = [one._replace(commands=tuple(_without_choices(one.commands))) for one in policies]
        self._matches = lru_cache(maxsize=2048)(self._find_matches)
        self._guarded = lru_cache(maxsize=1024)(self._find_guarded)

    def guards(self, family: str) -> bool:
        """Whether any operation of a family is blocked or asked about, other than by a pack's catch-all.

        Only then is a call in doubt refused. A catch-all spans every service, and so much that is no modelled call.
        """
        return bool(self._guarded(family))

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
        names = dict.fromkeys((operation, _RENAMED.get(operation, operation)))
        return [match for name in names for match in api_matches(self._policies, name) if not _spares(match[1], name)]

    def _find_guarded(self, family: str) -> dict[str, str]:
        samples = dict.fromkeys(f"{family}:{name.replace('*', 'X')}" for name in self._sample_names(family))
        return {one.lower(): one for one in samples if not strictest_match(self._find_matches(one)).allowed}

    def _sample_names(self, family: str) -> Iterator[str]:
        """For each rule that refuses, the operations of this family that it might be about."""
        for rule in (rule for policy in self._policies for rule in policy.commands if rule.action != "allow"):
            for pattern in (choice for patterns in rule.api for choice in patterns.split("|")):
                start, _, name = pattern.rpartition(":")
                if fits(start, family) and not (rule.shipped and "*" in start):
                    yield name
            for spelling in () if rule.api or rule.shipped else rule.spellings:
                if fits(spelling[0], "aws"):
                    yield from (spelling[2] if len(spelling) > 2 else "*").replace("-", "").split("|")


def _without_choices(rules: Sequence[CommandRule]) -> Iterator[CommandRule]:
    """Spell out the packs' choices, as a user's rule takes on the operations of one whose whole command it covers.

    `kubectl|oc delete` becomes a rule for each program, so that a rule on either covers one. `delete-*|terminate-*`
    becomes two spellings of one rule, so that `delete-*` is not taken to cover both.
    """
    for rule in rules:
        if not (rule.shipped and rule.api):
            yield rule
            continue
        for program in rule.command[0].split("|"):
            first, *others = product([program], *(word.split("|") for word in rule.command[1:]))
            yield rule._replace(command=first, also=(*others, *rule.also))


def _spares(rule: CommandRule, operation: str) -> bool:
    """Whether a word of an AWS rule's `unless` is this operation's command, as `delete-tags` is DeleteTags."""
    if not (rule.unless and operation.startswith("aws:") and fits(rule.command[0], "aws")):
        return False
    command = _WORD_START.sub("-", operation.rpartition(":")[2]).lower()
    return any(fits(word, command) for word in rule.unless)


def unreadable(doubt: str) -> Decision:
    """The refusal of a call to a guarded service whose operation cannot be determined."""
    return built_in_refusal(UNREADABLE, f"the call cannot be checked against the command rules, as {doubt}")
