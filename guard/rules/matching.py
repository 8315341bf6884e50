"""Whether a rule covers a command, when parts of the command may be unknown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from ...policy.commands import MAYBE as MAYBE
from ...policy.commands import NO as NO
from ...policy.commands import YES as YES
from ...policy.commands import CommandLine, fits
from ...policy.model import CommandRule
from ..shell.values import MARKERS, is_exact, is_fully_unknown, is_known, program_name
from .grammar import OFF, Arguments, grammar


def covers(rule: CommandRule, program: str, arguments: Arguments) -> int:
    """Whether a rule covers a call (NO, MAYBE or YES), going by its words and options alone."""
    best = NO
    for spelling in rule.spellings:
        if names_program(spelling, program):
            best = max(best, _covers(rule, rule_arguments(program, spelling), program, arguments))
    if best and (arguments.asks_help or any(_present(token, program, arguments) == YES for token in rule.unless)):
        return NO
    return NO if best == MAYBE and rule.literal else best


def names_program(spelling: tuple[str, ...], program: str) -> bool:
    """Whether one of a rule's commands is about this program."""
    return fits(spelling[0] if "*" in spelling[0] or "|" in spelling[0] else program_name(spelling[0]), program)


@lru_cache(maxsize=4096)
def rule_arguments(program: str, spelling: tuple[str, ...]) -> Arguments:
    """A rule's own words, read by the same grammar as the command, so that `-n web` and `--namespace=web` agree."""
    return grammar(program).read(spelling[1:])


def rule_line(spelling: tuple[str, ...]) -> CommandLine:
    """A rule's words for the wire guard. Of several programs, the first one's grammar reads them."""
    read = rule_arguments(program_name(spelling[0].partition("|")[0]), spelling)
    options = {name: [values[-1], *read.further_values.get(name, ())] for name, values in read.options.items()}
    return CommandLine((spelling[0], *read.words, *read.operands), options)


def _has_only(patterns: Sequence[str], operands: Sequence[str]) -> bool:
    """An allow that names operands, as `gcloud projects delete scratch` does, is for those and no others."""
    if not patterns or "*" in patterns or "**" in patterns:
        return True
    return bool(operands) and all(is_exact(word) and fits("|".join(patterns), word) for word in operands)


def _covers(rule: CommandRule, wanted: Arguments, program: str, arguments: Arguments) -> int:
    # A word after an unlisted option may be that option's value. A block or an ask may skip it, and an allow may not.
    maybe_values = set() if rule.action == "allow" else arguments.maybe_values
    level = _words(wanted.words, arguments.words[:40], maybe_values, open_ended=not wanted.options)
    if (by_object := _object(wanted.words, arguments)) is not None:
        # An allow must cover the object itself. A block also keeps what its words match as they are typed.
        level = by_object if rule.action == "allow" else max(level, by_object)
    if not level or (rule.action == "allow" and not _has_only(wanted.operands, arguments.operands)):
        return NO
    hidden = _may_hide_option(rule, arguments.words[len(wanted.words) : len(arguments.words) - arguments.after_dashes])
    for name, values in wanted.options.items():
        pattern = "|".join([values[-1], *wanted.further_values.get(name, ())])
        level = min(level, max(hidden, _option(name, pattern, arguments, any_of=rule.action != "allow")))
    if rule.requires_any:
        level = min(level, max(hidden, *(_present(token, program, arguments) for token in rule.requires_any)))
    return level


def _object(patterns: Sequence[str], arguments: Arguments) -> int | None:
    """Whether a rule's words cover a kubectl command's object, by any of its names. None if either names none."""
    if (named := arguments.kube_object) is None:
        return None
    from ...apis.kubernetes.operands import objects_in_rule

    levels = [min(map(word_fits, wanted, named)) for wanted in objects_in_rule(patterns)]
    return min(max(levels), word_fits(patterns[0], arguments.words[0])) if levels else None


def _may_hide_option(rule: CommandRule, operands: Sequence[str]) -> int:
    """MAYBE if an unknown operand could be the option that the rule looks for, and otherwise NO.

    `git reset $BASE` has the one operand that is usual. `git reset $MODE HEAD~1` has more, so `$MODE` may be `--hard`.
    """
    usual = rule.usual_operands if rule.shipped else rule.usual_operands or 0
    if usual is None or len(operands) <= usual:
        return NO
    return MAYBE if any(map(is_fully_unknown, operands[: usual if rule.ends_in_list else None])) else NO


def _words(patterns: Sequence[str], words: Sequence[str], maybe_values: set[int], *, open_ended: bool) -> int:
    """Whether the call's words start with the rule's. `at` is a place in `patterns`, and `position` one in `words`."""
    known: dict[tuple[int, int], int] = {}

    def level(at: int, position: int) -> int:
        if (at, position) not in known:
            known[at, position] = work_out(at, position)
        return known[at, position]

    def work_out(at: int, position: int) -> int:
        if at == len(patterns):
            return YES
        if position == len(words):
            return NO
        word = words[position]
        if patterns[at] == "**":
            return max(level(at + 1, position), level(at, position + 1))
        best = word_fits(patterns[at], word)
        best = best and min(best, level(at + 1, position + 1))
        # An unknown word may be an option or empty, so it can be skipped. The last one may split into several words.
        if position in maybe_values or is_fully_unknown(word):
            best = max(best, level(at, position + 1))
        if is_fully_unknown(word) and position == len(words) - 1 and open_ended and at < 2:
            best = max(best, MAYBE)
        return best

    return level(0, 0)


def word_fits(pattern: str, word: str) -> int:
    """Whether a word fits a pattern. A partly unknown word is MAYBE if its known start and end could fit."""
    if fits(pattern, word):
        return YES
    if is_exact(word):
        return NO
    shape = re.sub(rf"[{MARKERS}?|]|\[[^][]*\]", "*", word)
    start, end = shape.partition("*")[0], shape.rpartition("*")[2]
    for choice in pattern.split("|"):
        before, star, after = choice.partition("*")
        after = after.rpartition("*")[2]
        overlap = (before.startswith(start) or start.startswith(before)) and (
            after.endswith(end) or end.endswith(after)
        )
        if overlap if star else fits(shape, choice):
            return MAYBE
    return NO


def _present(token: str, program: str, arguments: Arguments) -> int:
    """Whether an option is in force, or a word is there."""
    if not token.startswith("-"):
        if any(fits(token, word) for word in arguments.words):
            return YES
        return MAYBE if {"*", "./*"} & {*arguments.words} else NO
    wanted = rule_arguments(program, (program, token)).options
    return min((_option(name, values[-1], arguments) for name, values in wanted.items()), default=NO)


def _option(name: str, pattern: str, arguments: Arguments, *, any_of: bool = False) -> int:
    """Whether an option is given with a value that fits. All of its last list must or, if `any_of`, any value."""
    if name not in arguments.options:
        return MAYBE if any(not is_known(other) and word_fits(name, other) for other in arguments.options) else NO
    values = arguments.options[name]
    if pattern != "true":
        further = arguments.further_values.get(name, [])
        if any_of:
            return max(word_fits(pattern, value) for value in (*values, *further))
        return min(word_fits(pattern, value) for value in (values[-1], *further))
    return NO if values[-1] in OFF else MAYBE if is_fully_unknown(values[-1]) else YES
