"""Command rules, and which of them wins. The guard and the proxy's API check both decide here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .model import Cause, CommandRule, Decision, Policy, Verdict

SEVERITIES = ("low", "medium", "high", "critical")
CONDITIONS = ("aws_profile", "kube_context", "kube_namespace", "terraform_workspace")
FINDINGS = ("destructive-plan", "vital-path", "every-object", "device", "guard-file")

NO_RULE = Decision(Verdict.ALLOW, "command-allowed", cause=Cause.NO_RULE)

# Where the AWS command line and botocore call one service by different names.
_CLI_SERVICES = {"s3": "s3api", "config": "configservice", "codedeploy": "deploy"}


Match = tuple[Policy, CommandRule]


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


def _weight(match: Match) -> tuple[int, bool, int]:
    rule = match[1]
    severity = SEVERITIES.index(rule.severity) if rule.severity in SEVERITIES else 0
    return rule.verdict.strictness, not rule.shipped, severity


def api_matches(policies: Iterable[Policy], operation: str) -> list[Match]:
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
    if rule.shipped or rule.finding or (rule.action == "allow" and rule.unless):
        return False
    for spelling in rule.spellings:
        words = [word for word in spelling if not word.startswith("-")]
        options = {word for word in spelling if word.startswith("-")} | set(rule.requires_any)
        if not options and _spells(words, operation):
            return True
        for other in shipped:
            if not other.also and options <= set(other.requires_any) and _covers(words, other.command):
                return True
    return False


def _covers(words: Sequence[str], command: Sequence[str]) -> bool:
    return len(words) <= len(command) and all(map(fits, words, command))


def _spells(words: Sequence[str], operation: str) -> bool:
    cloud, _, rest = operation.partition(":")
    if cloud != "aws":
        return False
    service, _, name = rest.partition(":")
    plain = [*words[:2], *(word.replace("-", "") for word in words[2:])]
    return _covers(plain, ("aws", _CLI_SERVICES.get(service, service), name.lower()))
