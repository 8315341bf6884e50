"""Turning words into arguments. A variable that may have several values gives an expansion for each."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from itertools import islice, product
from typing import TypeVar

from . import strings
from .braces import expand_braces
from .scope import ANYTHING, ARGUMENTS, Scope, Value, one_of, union
from .syntax import Arithmetic, Parameter, Part, Substitution, Text, Word, literal
from .values import MAX_EXPANSIONS, MAX_TEXT, MAX_WORDS, UNKNOWN, UNSET, is_fully_unknown, is_known, over_limit

T = TypeVar("T")

# Stands between the fields of a word while it is being put together. No argument can hold a NUL.
_BREAK = "\0"
# Keeps an empty field that was quoted.
_QUOTED = "\ufddf"


def _combinations(choices: Sequence[Sequence[T]], unknown: T) -> list[tuple[T, ...]]:
    """Each way to take one of every choice. If there are too many, all that varies is `unknown`."""
    found = list(islice(product(*choices), MAX_EXPANSIONS + 1))
    if len(found) <= MAX_EXPANSIONS:
        return found
    return [tuple(choice[0] if len(choice) == 1 else unknown for choice in choices)]


class Expander:
    """Bash's word expansion, over values that may be partly unknown.

    `substitute` follows a command substitution and gives its output, and `tick` counts steps of work. If `trusting`, a
    variable that nothing sets is taken to be unset, so `${NAME:-default}` is just the default.
    """

    def __init__(
        self, scope: Scope, substitute: Callable[[Substitution], str], tick: Callable[[int], None], *, trusting: bool
    ) -> None:
        self._scope = scope
        self._substitute = substitute
        self._tick = tick
        self._trusting = trusting

    def arguments(self, words: Sequence[Word]) -> list[tuple[str, ...]]:
        choices: list[list[tuple[str, ...]]] = []
        for word in words:
            if (plain := literal(word)) and plain[0] != "~" and "{" not in plain:
                choices.append([(plain,)])
            else:
                choices += map(self._fields, expand_braces(word))
        expansions = [tuple(field for fields in one for field in fields) for one in _combinations(choices, (UNKNOWN,))]
        self._tick(sum(map(len, expansions)) // 8)
        if max(map(len, expansions), default=0) > MAX_WORDS:
            raise over_limit(f"a command has more than {MAX_WORDS:,} arguments")
        return expansions

    def texts(self, word: Word, *, pattern: bool = False) -> list[str]:
        """A word that is not split, such as the value of an assignment. In a `pattern`, quoted text is escaped."""
        return [text.replace(_BREAK, " ").replace(_QUOTED, "") for text in self._joined(word, False, pattern)]

    def text(self, word: Word) -> str:
        expansions = self.texts(word)
        return expansions[0] if len(expansions) == 1 else UNKNOWN

    def _fields(self, word: Word) -> list[tuple[str, ...]]:
        if (plain := literal(word)) and plain[0] != "~":
            return [(plain,)]
        expansions = self._joined(word, True, False)
        return [tuple(field.replace(_QUOTED, "") for field in text.split(_BREAK) if field) for text in expansions]

    def _joined(self, word: Word, split: bool, pattern: bool) -> list[str]:
        choices = [self._part(part, split, pattern) for part in self._tilde(word)]
        if len(choices) == 1 and len(choices[0]) == 1 and len(choices[0][0]) < 500:
            self._tick(1)
            return choices[0]
        if sum(max(map(len, choice)) for choice in choices) > 2 * MAX_TEXT:
            raise over_limit(f"a value grows past {MAX_TEXT:,} characters")
        texts = ["".join(pieces) for pieces in _combinations(choices, UNKNOWN)]
        self._tick(1 + (len(choices) + len(texts)) // 4 + sum(map(len, texts)) // 500)
        return list(dict.fromkeys(texts))

    def _tilde(self, word: Word) -> Word:
        first = literal(word[:1])
        if not first.startswith("~"):
            return word
        user, slash, rest = first[1:].partition("/")
        if variable := {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(user):
            return (Parameter(variable, True), Text(slash + rest, False), *word[1:])
        if not re.fullmatch(r"\w[\w.-]*", user, re.ASCII):
            return word
        # A user who is unknown here may exist where the command runs.
        home = os.path.expanduser(f"~{user}")
        return (Text(f"/home/{user}" if home[0] == "~" else home, True), Text(slash + rest, False), *word[1:])

    def _part(self, part: Part, split: bool, pattern: bool) -> list[str]:
        if isinstance(part, Arithmetic):
            self._forget_assigned(self.text(part.inner))
            return [UNKNOWN]
        if isinstance(part, Text):
            value: Value = ((part.value,),)
        elif isinstance(part, Substitution):
            value = ((self._substitute(part),),)
        else:
            value = self._parameter(part, split and not part.quoted)
        if part.quoted:
            escape = strings.quote_pattern if pattern else str
            return [_BREAK.join(_QUOTED + escape(element) for element in expansion) for expansion in value]
        texts = [_BREAK.join(expansion) for expansion in value]
        if not split or isinstance(part, Text):
            return texts
        expansions = (separators if is_known(separators) else " \t\n" for separators in self._scope.texts("IFS"))
        return list(dict.fromkeys(_split(text, separators) for separators in expansions for text in texts))

    def _forget_assigned(self, expression: str) -> None:
        for found in re.finditer(r"\b([A-Za-z_]\w*+)\s*(?:[-+*/%&|^]?=(?!=)|\+\+|--)|(?:\+\+|--)(\w+)", expression):
            self._scope.set(found[1] or found[2], ANYTHING)

    def _parameter(self, part: Parameter, split: bool) -> Value:
        index = self.text(part.index)
        whole = part.name in "@*" or index in ("@", "*")
        value = self._lookup(part.name, index)
        if part.prefix == "!":
            names = [expansion[0] if expansion else "" for expansion in value]
            value = union(self._lookup(name, "") if name.isidentifier() and not whole else ANYTHING for name in names)
        elif part.prefix == "#":
            value = one_of(_size(expansion, whole) for expansion in value)
        if part.operator[-1:] in ("-", "=", "+", "?"):
            value = self._defaulted(part, value, split)
        elif part.operator:
            operands = self.texts(part.operand, pattern=part.operator != ":")
            # A pattern is tried at each place in the text.
            self._tick(len(operands) * sum(1 + min(len(text), 400) // 4 for one in value for text in one))
            value = union([tuple(_edited(part, one, operand, whole) for one in value for operand in operands)])
        if whole and ("*" not in (part.name, index) or split):
            return value
        joiners = dict.fromkeys(text[:1] for text in self._scope.texts("IFS")) if whole and part.quoted else " "
        return tuple((joiner.join(expansion),) for expansion in value for joiner in joiners)

    def _lookup(self, name: str, index: str) -> Value:
        if name in ("@", "*", "#") or (name.isdecimal() and name != "0"):
            value = self._scope.get(ARGUMENTS)
            if name == "#":
                return one_of(_size(expansion, True) for expansion in value)
            return value if name in "@*" else tuple(_element(expansion, int(name[:9]) - 1) for expansion in value)
        if name in ("", "?", "$", "!", "-"):
            return ANYTHING
        value = self._scope.get(name)
        self._scope.expanded.add(name)
        if index in ("@", "*"):
            return value
        if index and not (index.isdecimal() and len(index) < 9):
            return union([*(one_of(expansion) for expansion in value), ANYTHING])
        return tuple(_element(expansion, int(index or 0)) for expansion in value)

    def _defaulted(self, part: Parameter, value: Value, split: bool) -> Value:
        kind = part.operator[-1]
        # Always expanded, since the commands in it could run.
        other: Value = tuple(self.arguments([part.operand])) if split else one_of(self.texts(part.operand))
        if split and any(isinstance(piece, Parameter) and piece.name == "@" for piece in part.operand):
            other = union([other, ANYTHING]) if any(" " in text for one in other for text in one) else other
        expansions: list[Value] = []
        for expansion in value:
            text = "".join(expansion)
            missing = not expansion or (not text and part.operator[0] == ":") or (text == UNSET and self._trusting)
            if missing or is_fully_unknown(text):
                expansions.append(ANYTHING if kind == "?" else ((),) if kind == "+" else other)
            if not missing:
                expansions.append(other if kind == "+" else (tuple(one.replace(UNSET, UNKNOWN) for one in expansion),))
        if kind == "=":
            self._scope.set(part.name, union(expansions))
        return union(expansions)


def _split(text: str, separators: str) -> str:
    blanks = "".join(char for char in separators if char in " \t\n")
    if marks := "".join(char for char in separators if char not in blanks):
        # A separator that is not a blank ends a field even if that is empty.
        optional_blank = f"[{blanks}]?" if blanks else ""
        text = re.sub(f"{optional_blank}[{re.escape(marks)}]", _QUOTED + _BREAK, text)
    return text.translate(dict.fromkeys(map(ord, blanks), _BREAK))


def _element(expansion: tuple[str, ...], position: int) -> tuple[str, ...]:
    # An unknown element may split into several, so a position past the end may exist after all.
    if expansion and position >= len(expansion) and any(map(is_fully_unknown, expansion)):
        return (UNKNOWN,)
    return expansion[position : position + 1]


def _size(expansion: tuple[str, ...], whole: bool) -> str:
    return str(len(expansion) if whole else len("".join(expansion))) if is_known("".join(expansion)) else UNKNOWN


def _edited(part: Parameter, expansion: tuple[str, ...], operand: str, whole: bool) -> tuple[str, ...]:
    if not whole or part.operator != ":":
        return tuple(strings.edit(element, part.operator, operand) for element in expansion)
    span = strings.bounds(operand)
    if span is None or any(map(is_fully_unknown, expansion)):
        return (UNKNOWN,)
    return ((UNKNOWN, *expansion) if part.name in "@*" else expansion)[span]
