"""The operators of `${name…}` that edit text, and shell patterns. What they cannot work out is unknown."""

from __future__ import annotations

import re

from .values import UNKNOWN, is_known

# Trying every split of a text takes quadratic time or worse, so long ones are left unknown.
_MAX_LENGTH = 400


def matches(pattern: str, text: str) -> bool | None:
    """Whether a text fits a shell pattern; None if that cannot be told."""
    if pattern == "*":
        return True
    if pattern.replace("/", "").isalnum() and text.isascii():
        return pattern == text
    if not is_known(pattern + text) or re.search(r"[?*+@!]\(|\[[:^]|\\", pattern):
        return None
    if not any(char in pattern for char in "*?["):
        return pattern == text
    from fnmatch import fnmatchcase

    return fnmatchcase(text, pattern)


def quote_pattern(text: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", text)


def edit(text: str, operator: str, operand: str) -> str:
    """The result of `${name OPERATOR operand}` for a variable that holds `text`."""
    if operator == "%" and operand == "/" and not is_known(text):
        return text.removesuffix("/")
    if not is_known(text + operand) or len(text) > _MAX_LENGTH or matches(operand, "") is None:
        return UNKNOWN
    if operator[0] in "^," and not operand:
        changed = text.upper() if operator[0] == "^" else text.lower()
        return changed if len(operator) == 2 else changed[:1] + text[1:]
    if operator[0] in "#%":
        return _trim(text, operator, operand)
    if operator in ("/", "//"):
        old, _, new = operand.partition("/")
        plain = old and not any(char in operand for char in "*?[&")
        return text.replace(old, new, 1 if operator == "/" else -1) if plain else UNKNOWN
    if operator == ":" and (span := bounds(operand)):
        return text[span]
    return UNKNOWN


def bounds(operand: str) -> slice | None:
    """The `offset:length` of a substring or of part of an array."""
    found = re.fullmatch(r" *(-?\d{1,9}) *(?:: *(-?\d{1,9}) *)?", operand)
    if not found:
        return None
    start, length = int(found[1]), found[2] and int(found[2])
    if not isinstance(length, int) or start < 0 <= start + length:
        return slice(start, None)
    return slice(start, length if length < 0 else start + length)


def _trim(text: str, operator: str, pattern: str) -> str:
    sizes = range(len(text), -1, -1) if len(operator) == 2 else range(len(text) + 1)
    for size in sizes:
        cut = size if operator[0] == "#" else len(text) - size
        removed, kept = (text[:cut], text[cut:]) if operator[0] == "#" else (text[cut:], text[:cut])
        if matches(pattern, removed):
            return kept
    return text
