"""Whether a rule's words cover the command line that an API call equals."""

from __future__ import annotations

from collections.abc import Sequence

from ..policy.commands import MAYBE, NO, YES, CommandLine, fits

# A word that ends in this may go on with any text.
UNSHOWN = "\0"
# The name of an option that stands for any which the line does not have.
ANY_OPTION = "*"


def covers_line(rule: CommandLine, line: CommandLine) -> int:
    """NO, MAYBE or YES. The line must begin with the rule's words, and show each of the rule's options."""
    level = _begins_with(rule.words, line.words)
    for name, patterns in rule.options.items():
        values = line.options.get(name) or line.options.get(ANY_OPTION, ())
        levels = {_word_level("|".join(patterns), value) for value in values} or {NO}
        level = min(level, levels.pop() if len(levels) == 1 else MAYBE)
    return level


def _word_level(pattern: str, word: str) -> int:
    if not word.endswith(UNSHOWN):
        return YES if fits(pattern, word) else NO
    start, choices = word.removesuffix(UNSHOWN), pattern.split("|")
    if any(choice.endswith("*") and fits(choice, start) for choice in choices):
        return YES
    heads = (choice.partition("*") for choice in choices)
    return MAYBE if any(head.startswith(start) or (star and start.startswith(head)) for head, star, _ in heads) else NO


def _begins_with(patterns: Sequence[str], words: Sequence[str]) -> int:
    if not patterns:
        return YES
    if not words:
        return NO
    if patterns[0] == "**":
        return max(_begins_with(patterns[1:], words[start:]) for start in range(len(words)))
    level = _word_level(patterns[0], words[0])
    return level and min(level, _begins_with(patterns[1:], words[1:]))
