"""Reading makefiles as GNU make does: assignments, conditionals, includes and rules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..values import UNKNOWN, is_known
from .make_functions import stem_of
from .make_variables import Variable, Variables, closing, find_outside
from .runner import Runner, resolve

_CONDITIONALS = ("ifeq", "ifneq", "ifdef", "ifndef")
_MODIFIERS = re.compile(r"(?:(?:export|override|private)\s+(?![:+?!]*=))*")
_SUFFIX_RULE = re.compile(r"(\.\w+)(\.\w+)")


class Rule(NamedTuple):
    """A rule for one target. The targets of one line share a `recipe`, which grows as its lines are read."""

    target: str
    prerequisites: list[str]
    recipe: list[str]
    file: str
    stem: str = ""
    # With a double colon, a target has several recipes, and all are run.
    is_separate: bool = False
    # The prerequisites after a `|`, which are made too but are not among `$^`.
    order_only: tuple[str, ...] = ()


class Assignment(NamedTuple):
    """A line that sets a variable. `modifiers` are the words before it, such as `export`."""

    modifiers: list[str]
    name: str
    operator: str
    text: str


def split_assignment(line: str) -> Assignment | None:
    modifiers = "".join(_MODIFIERS.findall(line)[:1])
    line = line[len(modifiers) :]
    equals = find_outside(line, "=")
    if equals < 0:
        return None
    name = re.sub(r"(?::{1,3}|[+?!])$", "", line[:equals])
    if not name.strip() or find_outside(name.strip(), ":; \t") >= 0:
        return None
    return Assignment(modifiers.split(), name.strip(), line[len(name) : equals + 1], line[equals + 1 :].lstrip())


class Makefile:
    """The rules and variables of all the makefiles that one run of make reads."""

    def __init__(self, runner: Runner, folder: str, include_folders: list[str], variables: Variables) -> None:
        self._runner, self._folders, self.variables = runner, [folder, *include_folders], variables
        self.rules: dict[str, list[Rule]] = {}
        self.pattern_rules: list[Rule] = []
        # The assignments that hold for one target, or for those that fit a pattern.
        self.target_variables: dict[str, list[Assignment]] = {}
        self.exported: set[str] = set()
        self.exports_all = False
        # Included files that are not there. Make builds them first, if it has a rule.
        self.missing: list[str] = []
        self.file = ""
        self._reading: list[str] = []

    def include(self, name: str) -> bool:
        """Read a makefile, and say whether it is there."""
        for folder in self._folders:
            path = name if name == "-" else resolve(resolve(self._folders[0], folder), name)
            if (text := self._runner.read(path)) is None:
                continue
            if self._reading.count(path) < 2:
                self.variables.assign("MAKEFILE_LIST", "+=", name)
                self._reading.append(path)
                self.file = path
                self.read(text)
                self._reading.pop()
                self.file = self._reading[-1] if self._reading else path
            return True
        return False

    def read(self, text: str) -> None:
        recipe: list[str] | None = None
        # For each open conditional: True in the branch that is taken, False before it, and None after it.
        conditionals: list[bool | None] = []
        lines = _logical_lines(text)
        for raw in lines:
            self._runner.tick()
            prefix = self.variables.values[".RECIPEPREFIX"].text[:1] if ".RECIPEPREFIX" in self.variables.values else ""
            if recipe is not None and raw.startswith(prefix := prefix or "\t"):
                recipe += [raw[1:].replace(f"\\\n{prefix}", "\\\n")] if all(conditionals) else []
                continue
            line = re.sub(r"[ \t]*(?:\\\n[ \t]*)+", " ", _without_comment(raw)).lstrip()
            if not line or self._conditional(line, conditionals):
                continue
            assignment = split_assignment(line) or _definition(line, lines)
            if not all(conditionals):
                continue
            recipe = None
            if assignment:
                self.apply(assignment)
            elif not self._directive(line):
                recipe = self._rule(line, raw)

    def apply(self, assignment: Assignment, *, for_target: bool = False) -> None:
        name = self.variables.expand(assignment.name).strip()
        # A target's own value gives way to the command line, but not to the makefile's `override`.
        old = self.variables.values.get(name) if for_target else None
        origin = "override" if "override" in assignment.modifiers or (old and old.origin == "override") else "file"
        self.variables.assign(name, assignment.operator, assignment.text, origin)
        if "export" in assignment.modifiers:
            self.exported.add(name)

    def _conditional(self, line: str, conditionals: list[bool | None]) -> bool:
        """Apply the line if it is part of a conditional, and say whether it is."""
        word, rest = _first_word(line)
        if word in _CONDITIONALS:
            conditionals.append(self._holds(word, rest) if all(conditionals) else None)
        elif word == "else" and conditionals:
            is_open = conditionals[-1] is False
            conditionals[-1] = (not rest or self._holds(*_first_word(rest))) if is_open else None
        elif word == "endif" and conditionals:
            conditionals.pop()
        else:
            return False
        return True

    def _holds(self, word: str, rest: str) -> bool:
        variables = self.variables
        if word in ("ifdef", "ifndef"):
            name = variables.expand(rest).strip()
            variable = variables.lookup(name)
            return variables.is_filled(variable.text if variable else variables.value(name)) == (word == "ifdef")
        if rest.startswith("("):
            inner = rest[1 : closing(rest, 0)]
            comma = find_outside(inner, ",", opener="(")
            sides = [inner[:comma].rstrip(), inner[comma + 1 :].lstrip()]
        else:
            sides = [quoted[1:-1] for quoted in re.findall(r""""[^"]*"|'[^']*'""", rest)]
        texts = [variables.expand(side) for side in sides]
        same = texts[0] == texts[1] if len(texts) == 2 and is_known("".join(texts)) else None
        return variables.decide(same) == (word == "ifeq")

    def _directive(self, line: str) -> bool:
        """Apply the line if it is a directive, and say whether it is."""
        word, rest = _first_word(line)
        if word not in ("include", "-include", "sinclude", "export", "unexport", "undefine", "vpath"):
            return False
        if rest.startswith(":"):
            return False
        names = self.variables.expand(rest).split()
        if word.endswith("include"):
            for name in (one for pattern in names for one in self.variables.matching_files(pattern) or [pattern]):
                if not self.include(name):
                    self.missing.append(name)
                    self.variables.is_complete &= word != "include" and name != UNKNOWN
        elif word == "export":
            self.exported.update(names)
            self.exports_all |= not rest
        elif word == "unexport":
            self.exported.difference_update(names)
        elif word == "undefine":
            for name in names:
                if name in self.variables.values and self.variables.values[name].origin == "file":
                    del self.variables.values[name]
        return True

    def _rule(self, line: str, raw: str) -> list[str] | None:
        """Read a line that may start a rule, and give the list for its recipe."""
        expand = self.variables.expand
        colon = find_outside(line, ":")
        if colon < 0:
            # A line such as `$(eval …)` is expanded for its effect, and may expand to a rule.
            line = raw = expand(line).replace("$", "$$")
            if (colon := line.find(":")) < 0:
                return None
        targets = [_plain_name(name) for name in _words(expand(line[:colon].removesuffix("&")))]
        if line[:colon].endswith("\\"):
            return self._rule(line.replace("\\:", "\0"), raw)
        is_separate = line.startswith("::", colon)
        rest = line[colon + 1 + is_separate :]
        if assignment := split_assignment(rest.lstrip()):
            for target in targets:
                self.target_variables.setdefault(target, []).append(assignment)
            return None
        recipe = []
        if (semicolon := find_outside(rest, ";")) >= 0:
            rest, recipe = rest[:semicolon], [raw[find_outside(raw, ";") + 1 :]]
        pattern, is_static, listed = expand(rest).replace("\\:", "\0").rpartition(":")
        for target in targets:
            stem = stem_of(pattern.strip(), target) or ""
            names = [_plain_name(name.replace("%", stem, 1) if is_static else name) for name in _words(listed)]
            self._runner.tick(1 + len(names) // 20)
            bar = names.index("|") if "|" in names else len(names)
            self._add(Rule(target, names[:bar], recipe, self.file, stem, is_separate, tuple(names[bar + 1 :])))
        return recipe

    def _add(self, rule: Rule) -> None:
        if "%" in rule.target:
            self.pattern_rules.append(rule)
            return
        if suffixes := _SUFFIX_RULE.fullmatch(rule.target):
            self.pattern_rules.append(rule._replace(target=f"%{suffixes[2]}", prerequisites=[f"%{suffixes[1]}"]))
        self.rules.setdefault(rule.target, []).append(rule)
        goal = self.variables.values.get(".DEFAULT_GOAL")
        if not (goal and goal.text) and (not rule.target.startswith(".") or "/" in rule.target):
            self.variables.values[".DEFAULT_GOAL"] = Variable(rule.target, False, "file")


def _logical_lines(text: str) -> Iterator[str]:
    """The lines of a text, where one that ends in a backslash goes on in the next."""
    return (found[0] for found in re.finditer(r"(?s)(?:[^\n\\]++|\\.?)++", text))


def _without_comment(line: str) -> str:
    position = find_outside(line, "#") if "#" in line else -1
    while position > 0 and line[position - 1] == "\\":
        line = line[: position - 1] + line[position:]
        position = find_outside(line, "#", position)
    return line if position < 0 else line[:position]


def _first_word(line: str) -> tuple[str, str]:
    word = re.split(r"[\s(]", line, maxsplit=1)[0]
    return word, line[len(word) :].strip()


def _words(text: str) -> list[str]:
    """The names in a rule's line. A NUL stands for a colon that was escaped."""
    return [word.replace("\0", ":") for word in text.replace("|", " | ").split()]


def _plain_name(name: str) -> str:
    return name.removeprefix("./") or name


def _definition(line: str, lines: Iterator[str]) -> Assignment | None:
    """The assignment of a `define`, whose lines are taken from `lines`. None for any other line."""
    found = re.fullmatch(r"((?:(?:export|override)\s+)*)define\s+(\S.*?)\s*([:+?!]*=)?", line.rstrip())
    if not found:
        return None
    body, depth = [], 1
    for inner in lines:
        depth += 0 if inner.startswith("\t") else {"define": 1, "endef": -1}.get(_first_word(inner.lstrip())[0], 0)
        if not depth:
            break
        body.append(inner)
    return Assignment(found[1].split(), found[2], found[3] or "=", "\n".join(body))
