"""Command rules, applied to API calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product, takewhile

from ..policy.api_targets import Facts
from ..policy.approvals import approved
from ..policy.commands import CommandLine, Match, applies, conditions_level, covers_words, fits, strictest_match
from ..policy.git_confinement import Confinement
from ..policy.model import Cause, CommandRule, Decision, Policy, Verdict, built_in_refusal
from .family import spelling_of
from .request import ApiCall
from .running import RunningCommand, way_to_complete

UNREADABLE = "api-unreadable"
DRY_RUN = "dry-run"

# Reads a rule's words by their program's grammar, which belongs to the guard.
LineReader = Callable[[tuple[str, ...]], CommandLine]


def _plain_line(words: tuple[str, ...]) -> CommandLine:
    """Without a grammar, only the words before the first option can be read."""
    return CommandLine(list(takewhile(lambda word: not word.startswith("-"), words)))


class ApiGuard:
    """The command rules of one subject, packs included, as they apply to API operations."""

    def __init__(self, policies: Sequence[Policy], read_line: LineReader = _plain_line) -> None:
        self.policies, self.confinement = policies, Confinement(policies)
        own = [(policy, rule) for policy in policies for rule in policy.commands if not rule.shipped]
        self._read_only = [(policy, rule) for policy, rule in own if rule.writes]
        self._lines = [((policy, rule), line) for policy, rule in own for line in wire_lines(rule, read_line)]
        self._policies = [one._replace(commands=tuple(_without_choices(one.commands))) for one in policies]
        self._matches = lru_cache(maxsize=2048)(self._find_matches)
        self._guarded = lru_cache(maxsize=1024)(self._find_guarded)

    def guards(self, service: str) -> bool:
        """Whether any operation of a service is blocked or asked about, other than by a pack's catch-all.

        Only then is a call in doubt refused. A catch-all spans every service, and so much that is no modelled call.
        """
        return bool(self._guarded(service))

    @property
    def reads_more_hosts(self) -> bool:
        """Whether some rule may have a host decrypted that otherwise would not be."""
        return bool(self._read_only or self.confinement)

    def has_read_only_rule(self, family: str) -> bool:
        return any(rule.writes == family for _, rule in self._read_only)

    def judge(
        self,
        call: ApiCall,
        org_target: Facts | None = None,
        commands: Sequence[RunningCommand] = (),
        matched: Sequence[Match] = (),
    ) -> list[tuple[str, Decision]]:
        """Each of a call's operations that some rule bears on, with its decision. A refusal comes first.

        `org_target` is the target by the names that an organisation has given, and `commands` made the call.
        `matched` are further rules that the caller knows to cover it.
        """
        targets = call.target, call.target if org_target is None else org_target
        if call.operations:
            judged = [self._judge_operation(names, call, targets, commands, matched) for names in call.operations]
        else:
            read_only = _within(self._against_writing(call, call.service), *targets)
            judged = [(f"{call.service}:?", _decide(read_only, targets, commands))]
        return sorted((pair for pair in judged if pair[1].rule_id), key=lambda pair: -pair[1].verdict.strictness)

    def _judge_operation(
        self,
        names: Sequence[str],
        call: ApiCall,
        targets: tuple[Facts, Facts],
        commands: Sequence[RunningCommand],
        matched: Sequence[Match],
    ) -> tuple[str, Decision]:
        by_name = {name: _within(self._matches(self._respelled(name)), *targets) for name in names}
        # A request that may be one of several operations must not be excused by the operands of another.
        by_words = [match for match in self._covering(call, names[0]) if len(call.operations) == 1 or _refuses(match)]
        matches = [*(match for found in by_name.values() for match in found), *_within([*by_words, *matched], *targets)]
        read_only = _within(self._against_writing(call, names[0]), *targets)
        decision = _decide([*matches, *read_only], targets, commands)
        # A dry run that hands out credentials still counts as a write.
        if call.dry_run and not decision.allowed and not read_only:
            decision = decision._replace(verdict=Verdict.ALLOW, reason=DRY_RUN, remedy="", cause=Cause.DRY_RUN)
        named = (name for name in names if any(rule.id == decision.rule_id for _, rule in by_name[name]))
        return next(named, names[0]), decision

    def _against_writing(self, call: ApiCall, operation: str) -> list[Match]:
        family = operation.partition(":")[0]
        return [(policy, rule) for policy, rule in self._read_only if call.writes and rule.writes == family]

    def _covering(self, call: ApiCall, operation: str) -> Iterator[Match]:
        """The users' rules that cover a call by its operands."""
        spelling = spelling_of(operation)
        return (match for match, line in self._lines if applies(match[1], spelling.covers(line, call)))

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
        return {one.lower(): one for one in samples if self._may_refuse(one)}

    def _may_refuse(self, operation: str) -> bool:
        return not strictest_match(_within(self._find_matches(operation), (), ())).allowed

    def _sample_names(self, service: str) -> Iterator[str]:
        """For each rule that refuses, the operations of this service that it might be about."""
        for rule in (rule for policy in self._policies for rule in policy.commands if rule.action != "allow"):
            for pattern in (choice for patterns in rule.api for choice in patterns.split("|")):
                start, _, name = pattern.rpartition(":")
                is_catch_all = rule.shipped and "*" in start
                if fits(start, service) and not is_catch_all:
                    yield name
            if not (rule.api or rule.shipped or rule.writes):
                for words in rule.spellings:
                    yield from spelling_of(service).names_in(words)


def _within(matches: Iterable[Match], target: Facts, org_target: Facts) -> list[Match]:
    """The matches whose conditions hold. Where one may hold, a refusal counts and an allow does not."""
    return [
        (policy, rule)
        for policy, rule in matches
        if applies(rule, conditions_level(rule.when, org_target if policy.source == "org" else target))
    ]


def _decide(matches: Sequence[Match], targets: tuple[Facts, Facts], commands: Sequence[RunningCommand]) -> Decision:
    """The strictest of the matches and of the rules on the commands that made the call, after their approvals."""
    if any(command.tidies_up for command in commands):
        matches = [(policy, rule) for policy, rule in matches if not rule.shipped]
    if (decision := strictest_match(matches)).allowed:
        return decision
    matches = [*matches, *_within((match for command in commands for match in command.matches), *targets)]
    for command in commands:
        if approval := _within(filter(None, [command.approved_under]), *targets):
            left = strictest_match(_not_answered_by(command, matches))
            return approved(strictest_match(approval)) if left.allowed else left
    decision = strictest_match(matches)
    is_shipped = any(rule.shipped and rule.id == decision.rule_id for _, rule in matches)
    return decision._replace(remedy=way_to_complete(commands) or decision.remedy) if is_shipped else decision


def _not_answered_by(command: RunningCommand, matches: Sequence[Match]) -> list[Match]:
    """An approval answers every `ask`. Where it counts as an exception, it sets the shipped blocks aside too.

    An `ask` that is for an organisation's endpoint is answered only by an approval that came from there.
    """
    by_endpoint = bool(command.approved_under and command.approved_under[0].approval_endpoint)
    return [
        (policy, rule)
        for policy, rule in matches
        if (rule.action != "ask" or (policy.approval_endpoint and not by_endpoint))
        and not (rule.shipped and command.approval_is_exception)
    ]


def _refuses(match: Match) -> bool:
    return match[1].action != "allow"


def _goes_by_words(rule: CommandRule) -> bool:
    """Whether a rule's words can stand for API calls. The wire shows no finding, and nothing that `unless` names."""
    return not (rule.shipped or rule.finding or rule.writes or (rule.action == "allow" and rule.unless))


def wire_lines(rule: CommandRule, read_line: LineReader) -> list[CommandLine]:
    """The command lines by whose operands and options a user's rule is held against calls."""
    if rule.api or not _goes_by_words(rule) or not all(token.startswith("-") for token in rule.unless):
        return []
    endings: list[tuple[str, ...]] = [(token,) for token in rule.requires_any] or [()]
    return [read_line((*words, *ending)) for words in rule.spellings for ending in endings]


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
    whole command it covers. Conditions are not tested here.
    """
    rules = [(policy, rule) for policy in policies for rule in policy.commands]
    named = [(policy, rule) for policy, rule in rules if any(fits(pattern, operation) for pattern in rule.api)]
    shipped = [rule for _, rule in named if rule.shipped]
    implied = [(policy, rule) for policy, rule in rules if not rule.api and _implies(rule, operation, shipped)]
    return named + implied


def _implies(rule: CommandRule, operation: str, shipped: Sequence[CommandRule]) -> bool:
    """Whether a user's rule with no `api` stands for an operation. `shipped` are the packs' rules that name it."""
    if not _goes_by_words(rule):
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


def rules_on_family(
    name: str, rules: Iterable[CommandRule], shipped: Sequence[CommandRule], read_line: LineReader = _plain_line
) -> Iterator[CommandRule]:
    """Those of a user's rules that bear on some operation of a family. `shipped` are the packs' rules."""

    for rule in rules:
        if rule.writes:
            bears = rule.writes == name
        elif rule.api:
            bears = bool(_operations(rule, name))
        else:
            spelt = any(any(spelling_of(name).names_in(words)) for words in rule.spellings)
            shown = any(map(spelling_of(name).shows, wire_lines(rule, read_line)))
            bears = spelt or shown or inherits_calls(name, rule, shipped)
        if bears:
            yield rule


def inherits_calls(name: str, rule: CommandRule, shipped: Sequence[CommandRule]) -> bool:
    """Whether a user's rule stands for some call of a family that a shipped rule names."""
    named = ((operation, other) for other in _without_choices(shipped) for operation in _operations(other, name))
    return any(_implies(rule, operation, [other]) for operation, other in named)


def _operations(rule: CommandRule, family: str) -> list[str]:
    return [pattern for pattern in rule.api if pattern.startswith(f"{family}:")]


def unreadable(doubt: str) -> Decision:
    """The refusal of a call to a guarded service whose operation cannot be determined."""
    return built_in_refusal(UNREADABLE, f"the call cannot be checked against the command rules, as {doubt}")
