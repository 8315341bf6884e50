"""What a call of GNU make could run. Every target is taken to be out of date, since files change before make starts."""

from __future__ import annotations

import os
import re
from collections import Counter

from ..analyser import listed
from ..values import UNKNOWN, is_known, program_name
from .make_functions import stem_of
from .make_variables import Variables
from .makefile import Makefile, Rule, split_assignment
from .runner import Runner, next_options, resolve

_LONG_OPTIONS = {
    "-C": "directory",
    "-f": "file makefile",
    "-I": "include-dir",
    "-o": "old-file assume-old",
    "-W": "what-if new-file assume-new",
    "-E": "eval",
    "-n": "dry-run just-print recon",
    "-q": "question",
    "-t": "touch",
    "-e": "environment-overrides",
    "-h": "help",
    "-v": "version",
}
_SHORT = {f"--{name}": short for short, names in _LONG_OPTIONS.items() for name in names.split()}
_VALUES = {name: 1 for name, short in (*_SHORT.items(), *((one, one) for one in _LONG_OPTIONS)) if short[1] in "CfIoWE"}
# A pattern rule may build thousands of files in the same way, so only its first few uses are followed.
_USES_OF_A_RECIPE = 8


def _unabbreviated(word: str) -> str:
    """An option with its full name, as make takes `--dry` for `--dry-run`."""
    name, equals, value = word.partition("=")
    fitting = [one for one in _SHORT if one.startswith(name)]
    return fitting[0] + equals + value if len({_SHORT[one] for one in fitting}) == 1 else word


class _Options:
    """Make's command line, together with what a make above it passed on in `MAKEFLAGS`."""

    def __init__(self, arguments: tuple[str, ...], inherited: str) -> None:
        self.given: dict[str, list[str]] = {}
        self.assignments: list[str] = []
        self.goals: list[str] = []
        passed = [re.sub(r"\\(.)", r"\1", word) for word in re.findall(r"(?:\\.|\S)+", inherited)]
        self._read([f"-{word}" if not place and word.isalpha() else word for place, word in enumerate(passed)])
        self.goals.clear()
        self._read(list(arguments))

    def _read(self, words: list[str]) -> None:
        while words:
            word = words[0]
            # The value of -j, -l and -O is optional.
            if re.fullmatch(r"--|-O\w*", word):
                del words[0]
            elif word.startswith("-") and word != "-":
                words[0] = _unabbreviated(word)
                for name, values in next_options(words, _VALUES):
                    self.given.setdefault(_SHORT.get(name, name), []).extend(values)
                if re.fullmatch(r"-\w*[jl]|--jobs|--load-average", word) and words and words[0].isdecimal():
                    del words[0]
            else:
                (self.assignments if split_assignment(word) else self.goals).append(words.pop(0))

    def passed_on(self) -> str:
        letters = "".join(letter for letter in "enqt" if f"-{letter}" in self.given)
        return " ".join([letters, "--", *(re.sub(r"[\s\\]", r"\\\g<0>", word) for word in self.assignments)])


def follow(runner: Runner) -> None:
    options = _Options(runner.call.argv[1:], runner.variable("MAKEFLAGS") or "")
    if "-h" in options.given or "-v" in options.given:
        return
    followed: dict[tuple[object, ...], str] = {}
    # Where a condition cannot be worked out, the makefile is read once as if it held, and once as if it did not.
    for assumption in (True, False):
        build = _Build(runner, options, followed, assumption=assumption)
        with runner.shell.analyser.as_far_as_possible(runner.shell):
            build.run()
        if not build.variables.has_assumed:
            break


class _Build:
    """One run of make. `followed` has the output of each command that has been judged, so that none is judged twice."""

    def __init__(
        self, runner: Runner, options: _Options, followed: dict[tuple[object, ...], str], *, assumption: bool
    ) -> None:
        self._runner, self._options, self._followed = runner, options, followed
        self._folder = resolve(runner.folder, os.path.join("", *options.given.get("-C", ())))
        self.variables = Variables(
            runner,
            self._folder,
            self._shell_function,
            self._evaluate,
            assumption=assumption,
            environment_wins="-e" in options.given,
        )
        self._makefile = Makefile(runner, self._folder, options.given.get("-I", []), self.variables)
        self._made = {*options.given.get("-o", ())}
        self._uses = Counter[int]()
        self._phony: set[str] = set()

    def run(self) -> None:
        makefile, variables, options = self._makefile, self.variables, self._options
        level = self._runner.variable("MAKELEVEL") or "0"
        for name, text in {"CURDIR": self._folder, "MAKECMDGOALS": " ".join(options.goals), "MAKELEVEL": level}.items():
            variables.assign(name, ":=", text.replace("$", "$$"))
        for assignment in filter(None, map(split_assignment, options.assignments)):
            variables.assign(assignment.name, assignment.operator, assignment.text, "command line")
        for text in options.given.get("-E", ()):
            makefile.read(text)
        for name in options.given.get("-f", ()):
            makefile.include(name)
        if "-f" not in options.given:
            any(map(makefile.include, ("GNUmakefile", "makefile", "Makefile")))
        self._phony = {name for rule in makefile.rules.get(".PHONY", ()) for name in rule.prerequisites}
        for name in makefile.missing:
            if name in makefile.rules:
                variables.is_complete = False
                self._make(name, ())
        for goal in options.goals or variables.value(".DEFAULT_GOAL").split():
            self._make(goal.removeprefix("./"), ())

    def _make(self, target: str, wanted_by: tuple[str, ...]) -> None:
        if target in self._made or not is_known(target):
            return
        self._made.add(target)
        makefile, variables = self._makefile, self.variables
        self._runner.tick(1 + (len(makefile.pattern_rules) + len(makefile.target_variables)) // 20)
        rules = self._rules_for(target)
        patterns = sorted(makefile.target_variables, key=lambda pattern: "%" not in pattern) if rules else []
        fitting = (pattern for pattern in patterns if stem_of(pattern, target) is not None)
        own = [assignment for pattern in fitting for assignment in makefile.target_variables[pattern]]
        exported = {*makefile.exported}
        # A target's own variables hold for its prerequisites too.
        with variables.binding({}, also=tuple(assignment.name for assignment in own)):
            for assignment in own:
                makefile.apply(assignment, for_target=True)
            for rule in rules:
                with variables.binding({"@": target, "*": rule.stem}):
                    # With .SECONDEXPANSION, prerequisites still hold references.
                    names = variables.expand(" ".join(rule.prerequisites)).split()
                for name in (*names, *rule.order_only):
                    self._make(name, (target, *wanted_by))
                self._follow_recipe(rule._replace(prerequisites=names), wanted_by)
        makefile.exported = exported

    def _rules_for(self, target: str) -> list[Rule]:
        """The rules that make a target: one, unless they are written with a double colon."""
        rules = self._makefile.rules.get(target, [])
        if rules and rules[0].is_separate:
            return rules
        chosen = next((rule for rule in reversed(rules) if rule.recipe), None)
        if not chosen and target not in self._phony:
            chosen = self._pattern_rule(target, ())
        if not chosen and not rules and target not in self._phony and not self._exists(target):
            chosen = next(iter(self._makefile.rules.get(".DEFAULT", ())), None)
        if not chosen:
            return rules
        others = [name for rule in rules if rule is not chosen for name in rule.prerequisites]
        order_only = tuple(name for rule in (chosen, *rules) for name in rule.order_only)
        return [chosen._replace(target=target, prerequisites=[*chosen.prerequisites, *others], order_only=order_only)]

    def _pattern_rule(self, target: str, chain: tuple[Rule, ...]) -> Rule | None:
        """The pattern rule with the shortest stem, among those whose prerequisites exist or can be made."""
        fitting = []
        for rule in self._makefile.pattern_rules:
            # A pattern with no slash is held against the file's name alone.
            cut = 0 if "/" in rule.target else target.rfind("/") + 1
            stem = stem_of(rule.target, target[cut:])
            # A rule for any target at all is not used for a file that is there, nor on the way to another.
            if (
                stem
                and rule.recipe
                and rule not in chain
                and not (rule.target == "%" and (chain or self._exists(target)))
            ):
                names = [target[:cut] + one.replace("%", stem, 1) if "%" in one else one for one in rule.prerequisites]
                fitting.append((rule, rule._replace(prerequisites=names, stem=target[:cut] + stem)))
        for rule, applied in sorted(fitting, key=lambda pair: len(pair[1].stem)):
            self._runner.tick(1 + len(applied.prerequisites))
            if all(self._can_have(name, (*chain, rule)) for name in applied.prerequisites):
                return applied
        return None

    def _can_have(self, name: str, chain: tuple[Rule, ...]) -> bool:
        is_there = name in self._makefile.rules or name in self._phony or self._exists(name)
        return is_there or self._pattern_rule(name, chain) is not None

    def _exists(self, name: str) -> bool:
        return self._runner.exists(resolve(self._folder, name))

    def _follow_recipe(self, rule: Rule, wanted_by: tuple[str, ...]) -> None:
        self._uses[id(rule.recipe)] += 1
        is_routine = rule.target not in self._phony and "." in rule.target and bool(wanted_by)
        if not rule.recipe or (is_routine and self._uses[id(rule.recipe)] > _USES_OF_A_RECIPE):
            return
        names = " ".join(dict.fromkeys(rule.prerequisites))
        automatic = {"@": rule.target, "*": rule.stem, "<": names.partition(" ")[0], **dict.fromkeys("^+?", names)}
        task = f'the target "{rule.target}" in {rule.file}' + (f', which "{wanted_by[-1]}" needs' if wanted_by else "")
        lines = ["\n".join(rule.recipe)] if ".ONESHELL" in self._makefile.rules else rule.recipe
        only_shows = bool({"-n", "-q", "-t"} & {*self._options.given})
        with self.variables.binding(automatic):
            expanded = [(line, self.variables.expand(line)) for line in lines]
            environment = self._environment()
        for line, text in expanded:
            is_recursive = "$(MAKE)" in line or "${MAKE}" in line
            for command in [text] if ".ONESHELL" in self._makefile.rules else re.split(r"(?<!\\)\n", text):
                # Even a dry run runs the lines that start another make, and those marked with a plus.
                if not only_shows or is_recursive or re.match(r"[\s@-]*\+", command):
                    self._run(re.sub(r"(?<!\\\n)(?m:^)[ \t@+-]+", "", command), task, environment)

    def _environment(self) -> dict[str, str]:
        """The variables that make sets for a recipe."""
        makefile, variables = self._makefile, self.variables
        exports_all = makefile.exports_all or ".EXPORT_ALL_VARIABLES" in makefile.rules
        self._runner.tick(len(variables.values) // 10)
        names = [
            name
            for name, variable in variables.values.items()
            if name.isidentifier() and name not in ("MAKEFLAGS", "SHELL")
            if exports_all
            or name in makefile.exported
            or variable.origin == "command line"
            or self._runner.variable(name) is not None
        ]
        level = variables.value("MAKELEVEL")
        passed = {
            "MAKEFLAGS": self._options.passed_on(),
            "MAKELEVEL": str(int(level) + 1) if level.isdecimal() else "1",
        }
        return {**{name: variables.value(name) for name in names}, **passed}

    def _run(self, text: str, task: str, environment: dict[str, str]) -> str:
        key = (text, *environment.items())
        if key not in self._followed and text.strip():
            shells = map(program_name, self.variables.value("SHELL").split())
            interpreter = next((name for name in shells if name in listed("interpreters")), "")
            command = (interpreter, "-c", text) if interpreter else text
            self._followed[key] = self._runner.run(command, task, self._folder, environment)
        return self._followed.get(key, "")

    def _shell_function(self, text: str) -> str:
        return self._run(text, f"$(shell …) in {self._makefile.file}", {}).rstrip("\n").replace("\n", " ")

    def _evaluate(self, text: str) -> None:
        self.variables.is_complete &= text.strip() != UNKNOWN
        self._makefile.read(text)
