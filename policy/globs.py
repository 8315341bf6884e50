"""Slash-separated globs, for URL paths and file paths alike."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .errors import SbxError

MAX_ALTERNATIVES = 64

# `[{]` is the way to write a literal brace, so it opens no choice.
_BRACES = re.compile(r"(?<!\[)\{([^{}]*,[^{}]*)\}")


def segments(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment]


class Glob:
    """A pattern for paths, which are given as lists of segments.

    `*` stays within a segment, a `**` segment is any number of them (even none), and `{a,b}` is a choice.
    """

    def __init__(self, pattern: str) -> None:
        self.alternatives = [segments(text) for text in _expand(pattern)]

    def matches(self, path: Sequence[str], *, or_below: bool = False) -> bool:
        tail = ["**"] if or_below else []
        return any(_matches(globs + tail, path) for globs in self.alternatives)


def _expand(pattern: str) -> list[str]:
    done, waiting = [], [pattern]
    while waiting:
        text = waiting.pop()
        if found := _BRACES.search(text):
            waiting += [text[: found.start()] + choice + text[found.end() :] for choice in found[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(waiting) > MAX_ALTERNATIVES:
            raise SbxError(f"a path pattern may stand for at most {MAX_ALTERNATIVES} alternatives")
    return done


def _matches(globs: Sequence[str], path: Sequence[str]) -> bool:
    # Only the latest `**` is ever retried, so a hostile path cannot make this take exponential time.
    glob = position = 0
    retry: tuple[int, int] | None = None
    while position < len(path):
        if glob < len(globs) and globs[glob] == "**":
            glob += 1
            retry = (glob, position)
        elif glob < len(globs) and fnmatchcase(path[position], globs[glob]):
            glob, position = glob + 1, position + 1
        elif retry:
            # Let the latest `**` take one more segment.
            glob, position = retry
            position += 1
            retry = (glob, position)
        else:
            return False
    return all(rest == "**" for rest in globs[glob:])
