"""Finding the allowed or approved commands behind a connection, so that their API calls can pass while they run.

The kernel says which process holds the connection. If that process or an ancestor is an API's client, such as
terraform, its command line is held against the rules that the guard applies in a shell.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ..apis.running import RunningCommand
from ..policy.api_families import families_called_by
from ..policy.approved_commands import MAX_BESIDE_TARGET, turns_out_as
from ..policy.commands import SHELL_CONDITIONS, YES, CommandLine, Match
from ..policy.model import CommandRule, Policy
from ..store.approvals import runs
from ..store.policies.packs import packs_for
from ..system import process_tree
from ..system.processes import Process
from .command_policy import CommandPolicy
from .redact import join, summary
from .rules.grammar import grammar
from .rules.matching import covers, names_program
from .shell.values import program_name

# A script's path stands after its interpreter and that one's options.
_INTERPRETERS = ("python", "python3", "node", "sh", "bash", "dash", "zsh", "ruby", "perl", "php")
_MODULES = {"azure.cli": "az"}


class Sender:
    """A running client of an API that holds a connection, itself or through a process that it started."""

    def __init__(self, process: Process, argv: Sequence[str]) -> None:
        self.process, self.argv = process, argv

    @cached_property
    def _lines(self) -> tuple[str, ...]:
        """As a shim logs it, without a target and with one. A secret in it takes a slow hash, so this is kept."""
        whole = summary(text := join(self.argv), exact=True)
        return (
            (whole, summary(text, exact=True, limit=MAX_BESIDE_TARGET)) if len(whole) > MAX_BESIDE_TARGET else (whole,)
        )

    def is_covered_by(self, run: runs.Run) -> bool:
        is_same = any(turns_out_as(run.text, line) for line in self._lines)
        return is_same and process_tree.start_time(self.process) <= run.started_by


class Exceptions(NamedTuple):
    """What can let the calls of one sandbox's commands pass: its allow rules, and the runs that the guard recorded."""

    policy: CommandPolicy
    recorded: Sequence[runs.Run]

    def commands_of(self, senders: Sequence[Sender]) -> list[RunningCommand]:
        return [command for sender in senders if sender.process.is_alive() for command in self._commands(sender)]

    def _commands(self, sender: Sender) -> Iterator[RunningCommand]:
        program, admitted = sender.argv[0], [run for run in self.recorded if sender.is_covered_by(run)]
        admitted_by = {run.rule_id: run for run in admitted}
        whole = grammar(program).read(sender.argv[1:])
        policies = (*self.policy.policies, *packs_for(program))
        for arguments in whole.for_each_object(program):
            covering = [
                (policy, rule)
                for policy in policies
                for rule in policy.commands
                if _counts(rule, admitted_by) and covers(rule, program, arguments) == YES
            ]
            asked = next((match for match in covering if _was_approved(match, admitted_by)), None)
            words = (
                (program, whole.words[0], *arguments.kube_object) if arguments.kube_object else (program, *whole.words)
            )
            yield RunningCommand(
                CommandLine(words, whole.options),
                tuple((policy, rule) for policy, rule in covering if not rule.shipped and not rule.writes),
                asked or _approved_for_its_sql(policies, admitted_by),
                asked is not None and (asked[1].shipped or asked[0].is_active("allow", self.policy.governed)),
                was_judged=bool(admitted_by),
                shown_targets=tuple(run.target for run in admitted if run.approval),
                has_no_rule=all(rule.writes for _, rule in covering),
            )


def senders_of(connection: process_tree.Connection) -> list[Sender]:
    """This reads the state of every process, so call it off the event loop."""
    tree = process_tree.ProcessTree()
    clients = ((process, _client_command(process_tree.command_line(process))) for process in tree.processes)
    return [Sender(one, argv) for one, argv in clients if argv and process_tree.holds(tree.family(one), connection)]


def _client_command(command_line: list[str]) -> tuple[str, ...]:
    """The command as it was typed, if its program is an API's client."""
    start = 0
    if program_name(command_line[0]) in _INTERPRETERS:
        start = next((place for place, word in enumerate(command_line) if place and not word.startswith("-")), 0)
    program = program_name(command_line[start]).removesuffix(".py").removesuffix(".js")
    program = _MODULES.get(program, program)
    return (program, *command_line[start + 1 :]) if families_called_by(program) else ()


def _counts(rule: CommandRule, admitted_by: dict[str, runs.Run]) -> bool:
    """Of the rules that need a shell to be tested, only the one under which the guard admitted the command matched."""
    needs_shell = bool(rule.finding) or any(name in SHELL_CONDITIONS for name, _ in rule.when)
    if admitted_by:
        return rule.id in admitted_by or not needs_shell
    return not rule.finding


def _approved_for_its_sql(policies: Sequence[Policy], admitted_by: dict[str, runs.Run]) -> Match | None:
    """A client such as psql is asked about under a rule on `sql`. That approval sets no block aside."""
    every = ((policy, rule) for policy in policies for rule in policy.commands)
    asked = (match for match in every if _was_approved(match, admitted_by))
    return next((match for match in asked if any(names_program(one, "sql") for one in match[1].spellings)), None)


def _was_approved(match: Match, admitted_by: dict[str, runs.Run]) -> bool:
    rule = match[1]
    return rule.action == "ask" and rule.id in admitted_by and bool(admitted_by[rule.id].approval)
