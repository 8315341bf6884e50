"""How an allowed or approved command bears on the API calls that it makes while it runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..policy.api_families import FamilyEntry, families_called_by
from ..policy.api_targets import NOT_KNOWN, Facts, target_text, values_of
from ..policy.approved_commands import values_in
from ..policy.commands import SHELL_CONDITIONS, CommandLine, Match
from .family import spelling_of
from .request import ApiCall

_DEPLOYS = ("apply", "upgrade", "install", "rollback", "sync", "up", "deploy")


class RunningCommand(NamedTuple):
    """A command whose process, or one that it started, holds the connection of an API call."""

    line: CommandLine
    # The rules whose words cover the command. Their conditions are yet to be tested, on each call's own target.
    matches: tuple[Match, ...] = ()
    # The `ask` rule under which a person approved this run.
    approved_under: Match | None = None
    # Whether that approval sets the packs' blocks aside, as an allow would. Under governance a local rule's does not.
    approval_is_exception: bool = False
    # Whether the guard let it start, and so has tested the conditions that only a shell shows.
    was_judged: bool = False
    # For each approval of this run, the target that the person was shown.
    shown_targets: tuple[str, ...] = ()
    # Whether it ran because no rule speaks of it, as `helm upgrade` does.
    has_no_rule: bool = False
    # Whether the call at hand only tidies the program's own records, which no shipped rule is about.
    tidies_up: bool = False


def commands_behind(call: ApiCall, entry: FamilyEntry, running: Sequence[RunningCommand]) -> list[RunningCommand]:
    """The commands that could have meant this call, with their rules narrowed to the conditions of its family."""
    found, spelling = [], spelling_of(entry.name)
    for command in running:
        if entry in families_called_by(command.line.words[0]) and spelling.may_make(command.line, call):
            matches = _for_family(command.matches, entry, call.target, command.was_judged)
            approvals = _for_family(filter(None, [command.approved_under]), entry, call.target, command.was_judged)
            fixed_facts = spelling.fixed_facts(command.line, call)
            fixed = tuple(pair for pair in call.target if pair[0] in fixed_facts)
            is_approved = approvals and any(_is_as_shown(fixed, shown) for shown in command.shown_targets)
            found.append(
                command._replace(
                    matches=matches,
                    approved_under=approvals[0] if is_approved else None,
                    tidies_up=spelling.tidies_up(command.line, call),
                )
            )
    return found


def way_to_complete(commands: Sequence[RunningCommand]) -> str:
    """Advice for a deployment that no rule stopped, and one of whose calls a shipped rule then refused."""
    words = (command.line.words[:2] for command in commands if command.has_no_rule)
    deploying = next((" ".join(pair) for pair in words if pair[-1] in _DEPLOYS), "")
    return deploying and f'a person can let this command delete what it must: sbx policy allow command "{deploying}"'


def _is_as_shown(target: Facts, shown: str) -> bool:
    """A fact of which either side knows nothing cannot differ. Of a call's several values, one is its own."""
    known = values_in(target_text(tuple(pair for pair in target if pair[1] != NOT_KNOWN)))
    return all(NOT_KNOWN in values or known.get(fact, values) & values for fact, values in values_in(shown).items())


def _for_family(matches: Iterable[Match], entry: FamilyEntry, target: Facts, was_judged: bool) -> tuple[Match, ...]:
    """Terraform calls several APIs. A rule that names only a cluster says nothing of its calls to AWS."""
    kept = []
    for policy, rule in matches:
        on_wire = [name for name, _ in rule.when if name not in SHELL_CONDITIONS or values_of(target, name)]
        own = [name for name in on_wire if name in entry.conditions]
        untested = () if was_judged else SHELL_CONDITIONS
        if (own or not on_wire) and rule.writes in ("", entry.name):
            when = tuple((name, patterns) for name, patterns in rule.when if name in own or name in untested)
            kept.append((policy, rule._replace(when=when)))
    return tuple(kept)
