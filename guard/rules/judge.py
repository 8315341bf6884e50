"""From a command to a decision: every program that it could start is held against the rules."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ...policy.api_families import families_called_by
from ...policy.api_targets import Facts
from ...policy.commands import NO_RULE, Match, applies, fits, strictest_match
from ...policy.model import CommandRule, Decision, Policy, Verdict, built_in_refusal, failure
from ...store.policies.packs import load_pack, pack_names, packs_for, shipped_table
from ..diagnostics import report_internal_error
from ..shell.analyser import Analyser
from ..shell.call import Call
from ..shell.environment import local_scope
from ..shell.values import Unanalysable, is_exact, is_fully_unknown
from .deletions import DELETION_PACKS, deletions
from .findings import FINDING_PACKS, findings
from .grammar import Arguments, grammar
from .matching import MAYBE, NO, YES, covers, word_fits

if TYPE_CHECKING:
    from .context import ContextTracker

_PACK_OF = FINDING_PACKS | DELETION_PACKS


class Step:
    """One command that was found, with its decision. `via` lists the wrappers on the way, and `note` says why.

    For a command that a person is asked about, `target` is the account or the cluster that it would act on.
    """

    def __init__(
        self, argv: Sequence[str], via: Sequence[str], decision: Decision, note: str = "", target: Facts = ()
    ) -> None:
        self.argv, self.via, self.decision, self.note, self.target = argv, via, decision, note, target
        # Whether knowing more of the command's words or of its target could have changed the verdict.
        self.is_in_doubt = False


class Report:
    """The outcome of judging a text: a step for each command found, and the decision on the whole.

    `deciding` is the first of the steps with the strictest verdict. `support` is the organisation's message.
    """

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.deciding = max(steps, key=_weight, default=Step((), (), NO_RULE))
        self.decision = self.deciding.decision
        self.support = ""


def _weight(step: Step) -> tuple[int, bool]:
    """The order of steps: by strictness, and then one that a rule decided before one that none did."""
    return step.decision.verdict.strictness, bool(step.decision.rule_id)


def refused(decision: Decision) -> Report:
    return Report([Step((), (), decision)])


def judge(
    command: str | tuple[str, ...],
    policies: Sequence[Policy] = (),
    *,
    packs: bool = True,
    folder: str | None = None,
    environment: Mapping[str, str] = os.environ,
    on_call: Callable[[Call], None] = lambda _call: None,
) -> Report:
    """Judge a shell text, or a program's real arguments. Nothing is run, and any error is a refusal.

    `on_call` is shown each call that is found.
    """
    steps: list[Step] = []
    try:
        folder = os.path.abspath(folder or _current_folder())
        evaluator = RuleEvaluator(policies, packs, folder, steps)

        def observe(call: Call) -> bool:
            is_decided = evaluator.observe(call)
            on_call(call)
            return is_decided

        Analyser(observe).analyse(command, local_scope(environment, folder))
    except Unanalysable as error:
        steps.append(Step((), (), built_in_refusal(error.rule, str(error), remedy=error.remedy)))
    except Exception as error:
        report_internal_error(error)
        steps.append(Step((), (), failure(error)))
    return Report(steps)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        # The folder was deleted, and the agent needs `cd` to get out of it.
        return os.environ.get("PWD") or "/nonexistent"


class RuleEvaluator:
    """The observer of an analysis. It holds each call against the policies and packs, and adds a step to `steps`."""

    def __init__(self, policies: Sequence[Policy], packs: bool, folder: str, steps: list[Step]) -> None:
        self._policies, self._packs, self._folder, self._steps = policies, packs, folder, steps
        self._tracker: ContextTracker | None = None
        self._untracked: list[tuple[Call, Arguments]] = []

    def _context(self) -> ContextTracker:
        """Few commands need the tracker, so it is loaded late, and then shown the calls that came before."""
        if self._tracker is None:
            from .context import ContextTracker

            self._tracker = ContextTracker([name for policy in self._policies for name in policy.server_names])
        for earlier in self._untracked:
            self._tracker.note(*earlier)
        self._untracked.clear()
        return self._tracker

    def observe(self, call: Call) -> bool:
        """Judge one call, and say whether a rule decided it."""
        if is_exact(call.program):
            steps = list(self._judge(call))
        else:
            steps = [
                step for guess in self._candidates(call) for step in self._judge(guess) if not step.decision.allowed
            ]
            for step in steps:
                step.note = f"the program's name is not known, and it may be {step.argv[0]}"
        step = max(steps, key=_weight, default=Step((), (), NO_RULE))
        if call.context.task and not step.decision.allowed:
            step.note = "; ".join(filter(None, (step.note, f"it is run by {call.context.task}")))
        # Guesses and redirections would clutter the report, so they are listed only if a rule decided them.
        if step.decision.rule_id or not (call.context.guess or call.program == ">"):
            step.argv, step.via = call.argv, call.context.via
            self._steps.append(step)
        return bool(step.decision.rule_id)

    def _candidates(self, call: Call) -> Iterator[Call]:
        """For a call such as `$TOOL destroy`, the same call with each guarded program that its arguments suggest."""
        from .hints import hinted_by

        own = (rule for policy in self._policies for rule in policy.commands)
        arguments = grammar("").read(call.argv[1:])
        verb = next((word for place, word in enumerate(arguments.words) if place not in arguments.maybe_values), "")
        everyday = (
            shipped_table("shell/programs").values["everyday"].get(verb) if is_fully_unknown(call.program) else None
        )
        hinted = {name for word in call.argv[1:41] for name in hinted_by(word)}
        names = [name for name in pack_names() if name in hinted] if everyday is None else everyday.split()
        names += [name for rule in own for one in rule.spellings for name in one[0].split("|")]
        for name in dict.fromkeys(names):
            if word_fits(name, call.program) and name not in ("sql", "k"):
                context = call.context._replace(guess=True, stdin=None, remote=True)
                yield Call((name, *call.argv[1:]), context, call.scope, call.disk, is_candidate=True)

    def _judge(self, call: Call) -> Iterator[Step]:
        """The steps for a call of a known program: one for its arguments, and one for each statement that it is fed."""
        reader = grammar(call.program)
        for extra in self._from_environment(call):
            arguments = reader.read([*call.argv[1:], *extra])
            # No shipped rule tells one object from another.
            for one in arguments.for_each_object(call.program) if self._policies else [arguments]:
                step = self._step(call, one)
                if step.decision.verdict is Verdict.ASK and families_called_by(call.program):
                    step.target = self._context().target(call, arguments)
                yield step
            self._untracked.append((call, arguments))
        if arguments.asks_help:
            return
        if reader.settings.get("reads_commands") and not arguments.words:
            for line in (call.context.stdin or "").splitlines():
                yield self._step(call, reader.read([*call.argv[1:], *(word.strip("\"'") for word in line.split())]))
        if "statements" in reader.settings:
            from .sql import client_input, postgres_writes, statements

            sql = Call(("sql",), call.context, call.scope, call.disk)
            texts = client_input(call, reader, arguments)
            found = dict.fromkeys((tuple(words) for text in texts for words in statements(text, reader)), False)
            if reader.settings.get("postgres") and self._policies:
                found |= dict.fromkeys((tuple(words) for text in texts for words in postgres_writes(text)), True)
            for words, writes in found.items():
                statement = grammar("sql").read(words)
                statement.writes_to_postgres = writes
                yield self._step(sql, statement, client=(call.program, arguments))

    def _from_environment(self, call: Call) -> list[list[str]]:
        """Each list of further arguments that variables such as TF_CLI_ARGS_apply may give."""
        reader = grammar(call.program)
        if "variables" in reader.settings:
            from .databases import assignments

            return [assignments(call, reader)]
        if not (name := reader.settings.get("environment")):
            return [[]]
        verb = "".join(reader.read(call.argv[1:]).words[:1])
        return [
            [word.strip("\"'") for word in f"{general} {own}".split()]
            for general in call.scope.environment(name)
            for own in call.scope.environment(f"{name}_{verb}")
        ]

    def _step(self, call: Call, arguments: Arguments, client: tuple[str, Arguments] | None = None) -> Step:
        """Match one call against every rule, and decide by the strictest match.

        For a SQL statement, `client` is the call that runs it. An allow rule for that client covers the statement too.
        """
        found = findings(call, arguments, self._folder)
        found |= deletions(call, self._folder, (step.argv for step in self._steps))
        packs = packs_for(call.program) + [load_pack(_PACK_OF[name]) for name in found if name in _PACK_OF]
        matches: dict[int, Match] = {}
        notes, missed, doubted = {}, "", set()
        for policy in (*self._policies, *(packs if self._packs else ())):
            for rule in policy.commands:
                level = covers(rule, call.program, arguments) if not rule.finding or rule.finding in found else NO
                if client and rule.action == "allow" and not rule.finding:
                    level = max(level, covers(rule, *client))
                if level and rule.writes:
                    from .writes import level_of_writing

                    level = min(level, level_of_writing(rule.writes, call, arguments))
                # A guess, or a task's call, is held against a rule only if it matches for certain.
                if (call.context.guess or call.context.task) and level < YES:
                    continue
                if call.is_candidate and not (level and _is_specific(rule, call, arguments)):
                    continue
                conditions = self._context().levels((policy, rule), call, arguments) if level and rule.when else {}
                level = min([level, *conditions.values()])
                untold = " or ".join(name for name, held in conditions.items() if held == MAYBE)
                if level and rule.shipped and rule.action == "ask" and _is_of_test_database(call, arguments):
                    continue
                if applies(rule, level):
                    matches[id(rule)] = policy, rule
                    doubted |= {rule.id} if level == MAYBE else set()
                    doubt = "a value that cannot be known may make it match" if level == MAYBE else ""
                    doubt = f"its {untold} cannot be told for certain" if untold else doubt
                    notes[rule.id] = "; ".join(filter(None, (rule.description, found.get(rule.finding), doubt)))
                elif level and untold:
                    missed = f"the exception {rule.id} needs its {untold}, which cannot be told for certain"
        decision = strictest_match(matches.values())
        note = "; ".join(filter(None, (notes.get(decision.rule_id), "" if decision.allowed else missed)))
        step = Step(call.argv, (), decision, note)
        step.is_in_doubt = decision.rule_id in doubted or bool(missed and not decision.allowed)
        return step


def _is_of_test_database(call: Call, arguments: Arguments) -> bool:
    reader = grammar(call.program)
    if "database" not in reader.settings:
        return False
    from .databases import acts_on_test_database

    return acts_on_test_database(call, reader, arguments)


def _is_specific(rule: CommandRule, call: Call, arguments: Arguments) -> bool:
    """Whether a rule is narrow enough to apply to a call whose program is unknown.

    A rule for a bare name, such as `dropdb`, is not: it would block every `$TOOL` whatever its arguments.
    """
    from .hints import is_telling

    if rule.finding and rule.finding != "users-work":
        return rule.finding == "vital-path"
    named = [one for one in rule.spellings if fits(one[0], call.program)]
    telling = (rule._replace(command=one, also=()) for one in named if is_telling(call.program, one[1:]))
    if rule.shipped and not any(covers(one, call.program, arguments) for one in telling):
        return False
    return all(len(one) > 1 or rule.requires_any for one in named)
