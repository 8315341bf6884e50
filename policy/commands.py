"""Command rules, and which of them wins. The guard and the proxy's API check both decide here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from .api_targets import NOT_KNOWN, Facts, values_of
from .model import Cause, CommandRule, Decision, Policy, Verdict

SEVERITIES = ("low", "medium", "high", "critical")
CONDITIONS = ("aws_account", "aws_profile", "aws_region", "kube_context", "kube_namespace", "terraform_workspace")
# The conditions that a request shows seldom or never.
SHELL_CONDITIONS = ("aws_profile", "terraform_workspace")
# The findings about deletions that reach past this machine's files.
DELETION_FINDINGS = ("destructive-verb", "mirror-loss", "api-delete", "bulk-delete")
# The findings about the user's own files and branches.
_WORK_FINDINGS = ("users-work", "outside-data", "shared-branch")
FINDINGS = (
    *("destructive-plan", "vital-path", "every-object", "device", "guard-file"),
    *DELETION_FINDINGS,
    *_WORK_FINDINGS,
)

NO_RULE = Decision(Verdict.ALLOW, "command-allowed", cause=Cause.NO_RULE)


Match = tuple[Policy, CommandRule]

# How well something matches. The order lets `min` stand for "and", and `max` for "or".
NO, MAYBE, YES = range(3)


class CommandLine:
    """A command, or a rule's words, read by its program's grammar. `words` begins with the program.

    `options` has the values of each option under its long name, with "true" for one that takes none.
    """

    def __init__(self, words: Sequence[str], options: Mapping[str, Sequence[str]] | None = None) -> None:
        self.words, self.options = tuple(words), options or {}


def applies(rule: CommandRule, level: int) -> bool:
    """In doubt, a block or an ask applies and an allow does not."""
    return level == YES or (level == MAYBE and rule.action != "allow")


def condition_level(patterns: Sequence[str], values: Iterable[str | None]) -> int:
    """Whether a condition holds for a fact that has any of these values. None is a value that is not known."""
    fitting = {None if value is None else any(fits(one, value) for one in patterns) for value in values}
    return YES if fitting == {True} else NO if fitting == {False} else MAYBE


def conditions_level(when: Iterable[tuple[str, Sequence[str]]], target: Facts) -> int:
    """Whether all of a rule's conditions hold for a target. A fact that is missing is not known."""
    level = YES
    for name, patterns in when:
        values = (None if value == NOT_KNOWN else value for value in values_of(target, name))
        level = min(level, condition_level(patterns, values))
    return level


def fits(pattern: str, word: str) -> bool:
    """Whether `word` is one of the pattern's choices. `|` separates them, and `*` stands for any text."""
    return any(_glob(choice, word) if "*" in choice else choice == word for choice in pattern.split("|"))


def _glob(pattern: str, word: str) -> bool:
    first, *middle, last = pattern.split("*")
    if len(word) < len(first) + len(last) or not word.startswith(first) or not word.endswith(last):
        return False
    position, end = len(first), len(word) - len(last)
    for piece in middle:
        position = word.find(piece, position, end)
        if position < 0:
            return False
        position += len(piece)
    return True


def strictest_match(matches: Iterable[Match]) -> Decision:
    """The verdict on one command or API call, given the active rules that match it.

    An allow sets the shipped rules aside. Among the rest block beats ask, and ask beats allow.
    """
    found = list(matches)
    if any(rule.action == "allow" for _, rule in found):
        found = [(policy, rule) for policy, rule in found if not rule.shipped]
    if not found:
        return NO_RULE
    policy, rule = max(found, key=_weight)
    if rule.action == "allow":
        return Decision(Verdict.ALLOW, rule.id, "", rule.id, policy.name, policy.source)
    return Decision(rule.verdict, rule.id, rule.severity, rule.id, policy.name, policy.source, rule.safer)


def _weight(match: Match) -> tuple[int, bool, bool, int]:
    policy, rule = match
    severity = SEVERITIES.index(rule.severity) if rule.severity in SEVERITIES else 0
    # An `ask` that the user can answer must not hide one that only the organisation can.
    is_for_endpoint = rule.action == "ask" and policy.approval_endpoint is not None
    return rule.verdict.strictness, is_for_endpoint, not rule.shipped, severity


def covers_words(patterns: Sequence[str], command: Sequence[str]) -> bool:
    """Whether a command starts with words that fit the patterns."""
    return len(patterns) <= len(command) and all(map(fits, patterns, command))
