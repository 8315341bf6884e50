"""The variables of GNU make, and the expansion of `$(…)`. What cannot be worked out expands to unknown text."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ..values import MAX_TEXT, UNKNOWN, is_fully_unknown, is_known, over_limit
from .make_functions import TEXT_FUNCTIONS, replace_pattern
from .runner import Runner, resolve

# A value from one origin cannot replace one from a later origin.
_ORIGINS = ("default", "environment", "file", "environment override", "command line", "override", "automatic")
_DEFAULTS = {"MAKE": "make", "RM": "rm -f", "CC": "cc", "CXX": "g++", "CPP": "cc -E", "AR": "ar", "SHELL": "/bin/sh"}
_DEFAULTS |= dict.fromkeys(("MAKE_VERSION", "MAKE_HOST", ".FEATURES", ".VARIABLES", ".SHELLSTATUS"), UNKNOWN)
_OTHER_FUNCTIONS = {"shell": 1, "eval": 1, "wildcard": 1, "abspath": 1, "realpath": 1, "value": 1, "origin": 1}
_OTHER_FUNCTIONS |= {"flavor": 1, "info": 1, "warning": 1, "error": 1, "file": 2, "guile": 1, "let": 3, "intcmp": 5}
_OTHER_FUNCTIONS |= {"if": 3, "foreach": 3, "or": 999, "and": 999, "call": 999}
_BRACKETS = {"(": re.compile(r"[()]"), "{": re.compile(r"[{}]")}


class Variable(NamedTuple):
    """A variable of make. One that `is_recursive` is expanded each time that it is used."""

    text: str
    is_recursive: bool
    origin: str


def closing(text: str, opening: int) -> int:
    """The position of the bracket that closes the one at `opening`, or the end of the text."""
    depth = 0
    for found in _BRACKETS[text[opening]].finditer(text, opening):
        depth += 1 if found[0] == text[opening] else -1
        if not depth:
            return found.start()
    return len(text)


def find_outside(text: str, characters: str, start: int = 0, *, opener: str = "$") -> int:
    """The position of the first of some characters that is not within `$(…)`, or -1.

    With a bracket for `opener`, plain brackets of that kind hide the characters too.
    """
    pattern = re.compile(rf"\$[$({{]|[{re.escape(characters + opener.strip('$'))}]")
    while found := pattern.search(text, start):
        if found[0] in characters:
            return found.start()
        start = found.end() if found[0] == "$$" else closing(text, found.end() - 1) + 1
    return -1


class Variables:
    """The variables of one run of make in `folder`.

    `shell` follows the text of `$(shell …)`, and `evaluate` reads that of `$(eval …)`. A condition that cannot be
    worked out is taken to be `assumption`, and `has_assumed` then tells the caller to try the opposite too.
    """

    def __init__(
        self,
        runner: Runner,
        folder: str,
        shell: Callable[[str], str],
        evaluate: Callable[[str], None],
        *,
        assumption: bool,
        environment_wins: bool,
    ) -> None:
        self._runner, self._folder, self._shell, self._evaluate = runner, folder, shell, evaluate
        self._assumption, self.has_assumed = assumption, False
        self._environment_origin = "environment override" if environment_wins else "environment"
        self.values: dict[str, Variable] = {}
        # False once something unseen, such as a generated makefile, may have set variables.
        self.is_complete = runner.is_environment_known()
        self._expanding: set[str] = set()

    def decide(self, holds: bool | None) -> bool:
        self.has_assumed |= holds is None
        return self._assumption if holds is None else holds

    def lookup(self, name: str) -> Variable | None:
        if name in self.values:
            return self.values[name]
        if name != "SHELL" and name.isidentifier() and (text := self._runner.variable(name)) is not None:
            return Variable(text, True, self._environment_origin)
        return Variable(_DEFAULTS[name], False, "default") if name in _DEFAULTS else None

    def assign(self, name: str, operator: str, text: str, origin: str = "file") -> None:
        old = self.lookup(name)
        if operator.startswith(":"):
            new = Variable(self.expand(text), False, origin)
        elif operator == "!=":
            new = Variable(self._shell(self.expand(text)), True, origin)
        elif operator == "+=" and old:
            more = text if old.is_recursive else self.expand(text)
            new = Variable(" ".join(filter(None, (old.text, more))), old.is_recursive, origin)
        else:
            new = Variable(text, True, origin)
        self._runner.tick(1 + len(new.text) // 2000)
        if not old or (operator != "?=" and _ORIGINS.index(origin) >= _ORIGINS.index(old.origin)):
            self.values[name] = new

    @contextmanager
    def binding(self, texts: Mapping[str, str], *, also: tuple[str, ...] = ()) -> Iterator[None]:
        """A block in which some variables have other values. Those named in `also` get their old ones back too."""
        before = {name: self.values.get(name) for name in (*texts, *also)}
        self.values.update({name: Variable(text, False, "automatic") for name, text in texts.items()})
        yield
        for name, variable in before.items():
            if variable:
                self.values[name] = variable
            else:
                self.values.pop(name, None)

    def value(self, name: str) -> str:
        if len(name) == 2 and name[0] in "@<^+?*" and name[1] in "DF":
            part = os.path.basename if name[1] == "F" else lambda path: os.path.dirname(path) or "."
            return " ".join(map(part, self.value(name[0]).split()))
        variable = self.lookup(name)
        if variable is None:
            return "" if is_known(name) and (self.is_complete or name.isdecimal()) else UNKNOWN
        if not variable.is_recursive or "$" not in variable.text:
            return variable.text
        if name in self._expanding:
            return UNKNOWN
        self._expanding.add(name)
        text = self.expand(variable.text)
        self._expanding.remove(name)
        return text

    def expand(self, text: str) -> str:
        pieces, position, size = [], 0, 0
        while (dollar := text.find("$", position)) >= 0:
            pieces.append(text[position:dollar])
            first = text[dollar + 1 : dollar + 2]
            if first in _BRACKETS:
                end = closing(text, dollar + 1)
                piece = self._reference(text[dollar + 2 : end], first)
            else:
                end, piece = dollar + 1, "$" if first in ("$", "") else self.value(first)
            self._runner.tick(1 + len(piece) // 500)
            if (size := size + len(piece)) > MAX_TEXT:
                raise over_limit(f"a value grows past {MAX_TEXT:,} characters")
            pieces.append(piece)
            position = end + 1
        return "".join(pieces) + text[position:]

    def is_filled(self, text: str) -> bool:
        """Whether expanded text counts as true."""
        return self.decide(None if is_fully_unknown("".join(text.split())) else bool(text.strip()))

    def _reference(self, inner: str, opener: str) -> str:
        found = re.match(r"([a-z-]+)\s+", inner)
        if found and (found[1] in TEXT_FUNCTIONS or found[1] in _OTHER_FUNCTIONS):
            count = _OTHER_FUNCTIONS.get(found[1]) or TEXT_FUNCTIONS[found[1]][0]
            arguments, rest = list[str](), inner[found.end() :]
            while len(arguments) < count - 1 and (comma := find_outside(rest, ",", opener=opener)) >= 0:
                arguments.append(rest[:comma])
                rest = rest[comma + 1 :]
            return self._function(found[1], [*arguments, rest])
        name, colon, edit = self.expand(inner).partition(":")
        old, equals, new = edit.partition("=")
        if not equals:
            return self.value(name + colon + edit)
        old, new = (old, new) if "%" in old else (f"%{old}", f"%{new}")
        return replace_pattern(old, new, self.value(name))

    def _function(self, name: str, arguments: list[str]) -> str:
        """The functions that expand only some of their arguments are here, and the rest in `_plain_function`."""
        match name, arguments:
            case "if", [condition, then, *otherwise]:
                return self.expand(then if self.is_filled(self.expand(condition.strip())) else "".join(otherwise))
            case (("or" | "and"), _):
                for argument in arguments:
                    text = self.expand(argument.strip())
                    if self.is_filled(text) == (name == "or"):
                        break
                return text
            case "foreach", [variable, items, body]:
                variable, results = self.expand(variable).strip(), []
                for item in self.expand(items).split():
                    self._runner.tick()
                    with self.binding({variable: item}):
                        results.append(self.expand(body))
                return " ".join(results)
        return self._plain_function(name, [self.expand(argument) for argument in arguments])

    def _plain_function(self, name: str, arguments: list[str]) -> str:
        first, variable = arguments[0], self.lookup(arguments[0].strip())
        if name in TEXT_FUNCTIONS:
            count, needs_known, function = TEXT_FUNCTIONS[name]
            self._runner.tick(sum(map(len, arguments)) // 100 * (1 + first.count("%")))
            is_usable = len(arguments) == count and not (needs_known and not is_known("".join(arguments)))
            return function(*arguments) if is_usable else UNKNOWN
        match name:
            case "call":
                # The arguments of an enclosing call are hidden.
                with self.binding({str(n): text for n, text in enumerate([*arguments, *[""] * 9])}):
                    return self.expand(variable.text) if variable else self.value(first.strip())
            case "shell":
                return self._shell(first)
            case "eval":
                self._evaluate(first)
            case "wildcard":
                return " ".join(path for pattern in first.split() for path in self.matching_files(pattern))
            case "abspath" | "realpath":
                return " ".join(
                    word if is_fully_unknown(word[0]) else resolve(self._folder, word) for word in first.split()
                )
            case "value":
                return variable.text if variable else ""
            case "origin":
                return variable.origin if variable else "undefined"
            case "flavor":
                return "undefined" if not variable else "recursive" if variable.is_recursive else "simple"
        return "" if name in ("eval", "info", "warning", "error") else UNKNOWN

    def matching_files(self, pattern: str) -> list[str]:
        if not is_known(pattern):
            return [UNKNOWN]
        prefix = "" if pattern.startswith("/") else os.path.join(self._folder, "")
        found = self._runner.call.disk.matches(prefix + pattern)
        self._runner.tick(2 + len(found))
        return [path.removeprefix(prefix) for path in found if self._runner.exists(path)]
