"""The functions of GNU make that only work on text."""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import zip_longest

from ..values import UNKNOWN, is_known


def stem_of(pattern: str, word: str) -> str | None:
    """What the pattern's `%` stands for in the word, or None if the word does not fit."""
    start, percent, end = pattern.partition("%")
    if not percent:
        return "" if pattern == word else None
    fits = len(word) >= len(start) + len(end) and word.startswith(start) and word.endswith(end)
    return word[len(start) : len(word) - len(end)] if fits else None


def replace_pattern(old: str, new: str, text: str) -> str:
    def replaced(word: str) -> str:
        stem = stem_of(old.strip(), word)
        if stem is None:
            return word if is_known(word + old) else UNKNOWN
        return new.replace("%", stem, 1) if "%" in old else new

    return " ".join(filter(None, map(replaced, text.split())))


def _filter(patterns: str, text: str, *, keep: bool) -> str:
    whole = {*patterns.split()}
    partial = [pattern for pattern in whole if "%" in pattern]
    words = text.split()
    return " ".join(w for w in words if keep == (w in whole or any(stem_of(one, w) is not None for one in partial)))


def _word_list(first: str, last: str, text: str) -> str:
    if not all(number.strip().isdecimal() and len(number) < 9 for number in (first, last)):
        return UNKNOWN
    return " ".join(text.split()[int(first) - 1 : int(last)])


def _join(left: str, right: str) -> str:
    return " ".join(one + other for one, other in zip_longest(left.split(), right.split(), fillvalue=""))


def _each(function: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: " ".join(filter(None, map(function, text.split())))


# For each function: how many arguments it has, whether they must be known, and its code.
TEXT_FUNCTIONS: dict[str, tuple[int, bool, Callable[..., str]]] = {
    "subst": (3, False, lambda old, new, text: text.replace(old, new) if old else text + new),
    "patsubst": (3, False, replace_pattern),
    "strip": (1, False, _each(str)),
    "addprefix": (2, False, lambda prefix, text: " ".join(prefix + word for word in text.split())),
    "addsuffix": (2, False, lambda suffix, text: " ".join(word + suffix for word in text.split())),
    "firstword": (1, False, lambda text: "".join(text.split()[:1])),
    "lastword": (1, False, lambda text: "".join(text.split()[-1:])),
    "findstring": (2, True, lambda wanted, text: wanted if wanted in text else ""),
    "filter": (2, True, lambda patterns, text: _filter(patterns, text, keep=True)),
    "filter-out": (2, True, lambda patterns, text: _filter(patterns, text, keep=False)),
    "sort": (1, True, lambda text: " ".join(sorted({*text.split()}))),
    "word": (2, True, lambda number, text: _word_list(number, number, text)),
    "wordlist": (3, True, _word_list),
    "words": (1, True, lambda text: str(len(text.split()))),
    "dir": (1, True, _each(lambda word: word[: word.rfind("/") + 1] or "./")),
    "notdir": (1, True, _each(os.path.basename)),
    "suffix": (1, True, _each(lambda word: os.path.splitext(word)[1])),
    "basename": (1, True, _each(lambda word: os.path.splitext(word)[0])),
    "join": (2, True, _join),
}
