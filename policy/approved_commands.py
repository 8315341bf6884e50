"""The line by which a command is queued and approved, and which later commands such a line covers.

Where the guard can tell a command's target, the line ends in it: `terraform destroy  # on account=444455556666`.
"""

from __future__ import annotations

from .api_targets import API_PREFIX, NOT_KNOWN, Facts, split_call, target_text
from .commands import fits

_TARGET_MARK = "  # on "
# The log keeps 500 characters of a line. With a target, the command gets this many, and a hash if it has more.
MAX_BESIDE_TARGET = 260
_MAX_TARGET = 215
# How a line shows a part of a command that could not be known beforehand, such as `$(date)`.
_UNKNOWN = "…"


def with_target(command: str, target: Facts) -> str:
    """A fact for which there is no room is left out, and so is one of which nothing is known."""
    shown: Facts = ()
    for fact in dict.fromkeys(fact for fact, value in target if value != NOT_KNOWN):
        more = (*shown, *dict.fromkeys(pair for pair in target if pair[0] == fact))
        shown = more if len(target_text(more)) <= _MAX_TARGET else shown
    return f"{command}{_TARGET_MARK}{target_text(shown)}" if shown else command


def split_target(line: str) -> tuple[str, str]:
    command, mark, target = line.rpartition(_TARGET_MARK)
    return (command, target) if mark else (line, "")


def split_line(line: str) -> tuple[str, dict[str, str]]:
    """A logged command or API call without its target, and the target's facts."""
    if line.startswith(API_PREFIX):
        return split_call(line)
    command, target = split_target(line)
    return command, dict(word.partition("=")[::2] for word in target.split())


def values_in(target: str) -> dict[str, set[str]]:
    """The values of each fact in a target's text."""
    return {fact: set(values.split(",")) for fact, _, values in (word.partition("=") for word in target.split())}


def is_on_target(approved: str, now: str) -> bool:
    """Whether a target is the one that a person was shown. A fact that was shown as unknown may have any value."""
    current = values_in(now)
    return all(
        NOT_KNOWN in shown or current.get(fact, {NOT_KNOWN}) <= shown for fact, shown in values_in(approved).items()
    )


def is_open_ended(announced: str) -> bool:
    """Whether a command in a script may stand for several, as one in a loop over a program's output does."""
    return _UNKNOWN in announced


def turns_out_as(announced: str, actual: str) -> bool:
    """Whether a command in a script can be this one, once the shell has filled in its wildcards and unknown parts."""
    # A line that ends in a hash has left something out, so its stars are no wildcards.
    if announced == actual or " #" in announced:
        return announced == actual
    words = actual.replace("'", "").split(" ")
    places = {0}
    for pattern in announced.replace("'", "").split(" "):
        if not (places := _places_after(pattern, words, places)):
            return False
    return len(words) in places


def _places_after(pattern: str, words: list[str], places: set[int]) -> set[int]:
    """Where in `words` a pattern can end, if it begins at one of `places`."""
    if pattern == _UNKNOWN:
        return set(range(min(places), len(words) + 1))
    is_wild = ("*" in pattern or _UNKNOWN in pattern) and "|" not in pattern
    ends: set[int] = set()
    for place, word in enumerate(words):
        # A wildcard gives any number of files, but no option.
        if place in places or (is_wild and place in ends):
            is_alike = word.startswith("-") == pattern.startswith("-")
            if word == pattern or (is_wild and is_alike and fits(pattern.replace(_UNKNOWN, "*"), word)):
                ends.add(place + 1)
    return ends
