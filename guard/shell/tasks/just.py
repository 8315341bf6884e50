"""What a call of just would run."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable

from ..analyser import listed
from ..argv import Argv, quote
from ..environment import LOST_TRACK
from ..values import MAX_TEXT, UNKNOWN, is_known, over_limit, program_name
from .justfile import Expression, Justfile, Parser, Recipe
from .runner import Runner, next_options, resolve, upwards

# A recipe's arguments, by the place of the parameter that takes each.
_Arguments = dict[int, str]

_FILE_NAMES = ("justfile", "Justfile", "JUSTFILE", ".justfile", ".Justfile")
_ONE_VALUE = """-f --justfile -d --working-directory --shell --shell-arg --color --command-color --dotenv-filename -E
--dotenv-path --chooser --timestamp-format --tempdir --ceiling --cygpath --alias-style"""
_VALUES = {**dict.fromkeys(_ONE_VALUE.split(), 1), "--set": 2}
_RUNS_NO_RECIPE = """-n --dry-run -l --list -s --show --summary --dump --json --evaluate --variables --groups --fmt
--init -e --edit --choose --changelog --completions --man --usage -h --help -V --version"""
_SYSTEM = "macos" if sys.platform == "darwin" else "linux"
_SYSTEMS = {"linux", "macos", "unix", "windows", "openbsd", "freebsd", "netbsd", "dragonfly"}
_TEXT_FUNCTIONS: dict[tuple[str, int], Callable[..., str]] = {
    ("", 1): str,
    ("quote", 1): quote,
    ("trim", 1): str.strip,
    ("lowercase", 1): str.lower,
    ("uppercase", 1): str.upper,
    ("replace", 3): str.replace,
    ("trim_start_match", 2): str.removeprefix,
    ("trim_end_match", 2): str.removesuffix,
    ("join", 2): os.path.join,
    ("join", 3): os.path.join,
    ("clean", 1): os.path.normpath,
    ("file_name", 1): os.path.basename,
    ("parent_directory", 1): os.path.dirname,
    ("require", 1): lambda name: f"{UNKNOWN}/{name}",
    ("which", 1): lambda name: f"{UNKNOWN}/{name}",
    ("os", 0): lambda: _SYSTEM,
    ("os_family", 0): lambda: "unix",
    ("just_executable", 0): lambda: "just",
}


class _Reading:
    """One reading of a justfile and its modules. A condition that cannot be worked out is taken to be `assumption`."""

    def __init__(self, *, assumption: bool, follows_dependencies: bool) -> None:
        self.assumption, self.follows_dependencies = assumption, follows_dependencies
        self.has_assumed = False

    def holds(self, condition: str) -> bool:
        self.has_assumed |= not is_known(condition)
        return bool(condition) if is_known(condition) else self.assumption


def follow(runner: Runner) -> None:
    words, overrides = list(runner.call.argv[1:]), dict[str, str]()
    options: dict[str, Argv] = {}
    while words and (words[0].startswith("-") or re.match(r"[\w-]+=", words[0])):
        if not words[0].startswith("-"):
            name, _, overrides[name] = words.pop(0).partition("=")
            continue
        for name, values in next_options(words, _VALUES):
            options[name] = values
            overrides |= {values[0]: values[1]} if name == "--set" else {}
        if "-c" in options or "--command" in options:
            runner.run(tuple(words) or ("true",), "just --command", runner.folder, {})
            return
    if {*options} & {*_RUNS_NO_RECIPE.split()}:
        return
    start = runner.folder
    if words and "/" in words[0]:
        folder, _, name = words[0].rpartition("/")
        start, words = resolve(start, folder), [*filter(None, [name]), *words[1:]]
    named = options.get("-f") or options.get("--justfile") or tuple(filter(None, [runner.variable("JUST_JUSTFILE")]))
    searched = (os.path.join(folder, name) for folder in upwards(start) for name in _FILE_NAMES)
    chosen = options.get("-d") or options.get("--working-directory")
    for path in filter(runner.exists, [resolve(start, named[0])] if named else searched):
        folder = resolve(runner.folder, chosen[0]) if chosen else os.path.dirname(path)
        for assumption in (True, False):
            reading = _Reading(assumption=assumption, follows_dependencies="--no-deps" not in options)
            module = _Module(runner, path, folder, overrides, reading)
            is_found = module.invoke(words)
            if not reading.has_assumed:
                break
        if is_found or not module.is_set("fallback"):
            return


class _Module:
    """A justfile with the files that it imports, as one call of just uses it."""

    def __init__(self, runner: Runner, path: str, folder: str, overrides: dict[str, str], reading: _Reading) -> None:
        self._runner, self._path, self._reading = runner, path, reading
        self._file = Justfile()
        self._recipes: dict[str, tuple[Recipe, str]] = {}
        self._loaded: set[str] = set()
        self._load(path)
        self._folder = resolve(folder, "".join(self._file.settings.get("working-directory", [])[:1]))
        self._values = dict(overrides)
        self._done: set[tuple[object, ...]] = set()
        self._loads_dotenv = any(name.startswith("dotenv") and self.is_set(name) for name in self._file.settings)
        self._submodules: dict[str, _Module] = {}
        # What the modules above this one export.
        self._inherited: dict[str, str] = {}

    def is_set(self, setting: str) -> bool:
        return self._file.settings.get(setting, ["false"]) != ["false"]

    def _load(self, path: str) -> None:
        if path in self._loaded:
            return
        self._loaded.add(path)
        text = self._runner.read(path) or ""
        self._runner.tick(len(text) // 20)
        parsed, merged, folder = Parser(text).justfile(), self._file, os.path.dirname(path)
        for name in parsed.imports:
            self._load(resolve(folder, os.path.expanduser(name)))
        merged.settings |= parsed.settings
        merged.variables |= parsed.variables
        merged.exported |= parsed.exported
        merged.aliases |= parsed.aliases
        # Only the first file's recipes can be the default one, and it is read last.
        merged.recipes = [recipe for recipe in parsed.recipes if _is_for_this_system(recipe)]
        self._recipes |= {recipe.name: (recipe, path) for recipe in merged.recipes}
        for name, place in parsed.modules.items():
            inside = (os.path.join(place or name, one) for one in ("mod.just", *_FILE_NAMES))
            places = (resolve(folder, one) for one in (*inside, place or f"{name}.just"))
            merged.modules[name] = next(filter(self._runner.exists, places), "")

    def invoke(self, words: list[str]) -> bool:
        """Follow the recipes that a command line names, and say whether the first is here."""
        recipes = self._file.recipes
        default = [recipe for recipe in recipes if "default" in recipe.attributes] or recipes
        waiting = list(words) or [recipe.name for recipe in default[:1]]
        is_found = False
        while waiting:
            name = waiting.pop(0)
            name, _, inner = self._file.aliases.get(name, name).partition("::")
            if submodule := self._submodule(name):
                return submodule.invoke([*filter(None, [inner]), *waiting])
            if name not in self._recipes:
                break
            self._follow(name, _take_arguments(self._recipes[name][0], waiting), "")
            is_found = True
        return is_found

    def _submodule(self, name: str) -> _Module | None:
        if name not in self._submodules and (path := self._file.modules.get(name)):
            self._submodules[name] = _Module(self._runner, path, os.path.dirname(path), {}, self._reading)
            self._submodules[name]._inherited = self._environment({}, set())
        return self._submodules.get(name)

    def _follow(self, name: str, arguments: _Arguments, wanted_by: str) -> None:
        self._runner.tick()
        name, _, inner = name.partition("::")
        if inner and (submodule := self._submodule(name)):
            submodule._follow(inner, arguments, wanted_by)
        if name not in self._recipes or (name, *arguments.items()) in self._done:
            return
        self._done.add((name, *arguments.items()))
        recipe, path = self._recipes[name]
        local, positional = dict[str, str](), list[str]()
        for place, parameter in enumerate(recipe.parameters):
            is_rest = bool(parameter.marks.strip("$"))
            given = [text for at, text in arguments.items() if at == place or (is_rest and at > place)]
            if not given and parameter.default:
                given = [self._evaluate(parameter.default, local)]
            positional += given
            # Without a parameter that it needs, just runs nothing.
            local[parameter.name] = " ".join(given) if given or "*" in parameter.marks else UNKNOWN
        environment = self._environment(local, {one.name for one in recipe.parameters if "$" in one.marks})
        task = f'the recipe "{name}" in {path}' + (f', which "{wanted_by}" needs' if wanted_by else "")
        self._follow_dependencies(recipe.before, local, wanted_by or name)
        self._follow_body(recipe, local, positional, task, environment)
        self._follow_dependencies(recipe.after, local, wanted_by or name)

    def _environment(self, local: dict[str, str], exported: set[str]) -> dict[str, str]:
        # Just works out every variable before it runs a recipe, and so runs every backtick.
        variables = {name: self._variable(name) for name in self._file.variables} | local
        names = variables if self.is_set("export") else exported | self._file.exported
        return self._inherited | {name: variables[name] for name in names}

    def _follow_dependencies(
        self, dependencies: list[tuple[str, list[Expression]]], local: dict[str, str], wanted_by: str
    ) -> None:
        for name, expressions in dependencies if self._reading.follows_dependencies else ():
            self._follow(name, {at: self._evaluate(one, local) for at, one in enumerate(expressions)}, wanted_by)

    def _follow_body(
        self, recipe: Recipe, local: dict[str, str], positional: list[str], task: str, environment: dict[str, str]
    ) -> None:
        attributes, settings = recipe.attributes, self._file.settings
        folder = resolve(self._folder, "".join(attributes.get("working-directory", [])[:1]))
        folder = self._runner.folder if "no-cd" in attributes else folder
        is_positional = self.is_set("positional-arguments") or "positional-arguments" in attributes
        arguments = (recipe.name, *positional) if is_positional else ("sh",)
        environment = {**environment, LOST_TRACK: UNKNOWN} if self._loads_dotenv else environment
        if recipe.body.startswith("#!") or "script" in attributes:
            first = recipe.body.partition("\n")[0].split() if recipe.body.startswith("#!") else []
            program, texts = attributes.get("script") or first or settings.get("script-interpreter"), [recipe.body]
        else:
            lines = re.sub(r"\\\n[ \t]*", "", recipe.body).splitlines()
            program, texts = settings.get("shell"), [re.sub(r"^(?:@-?|-@?)", "", line) for line in lines]
        names = [program_name(word.removeprefix("#!")) for word in program or ["sh"]]
        interpreter = next((name for name in names if name in listed("interpreters")), "")
        interpreter = "python" if "uv" in names and "--script" in names else interpreter
        for text in (self._interpolate(text, local) for text in texts):
            if interpreter:
                command = (interpreter, "-c" if interpreter.startswith("py") else "-e", text)
                self._runner.run(command, task, folder, environment)
            elif any(name in listed("shells") for name in names):
                self._runner.run(text, task, folder, environment, arguments)

    def _interpolate(self, text: str, local: dict[str, str]) -> str:
        pieces, position = [], 0
        while (start := text.find("{{", position)) >= 0:
            pieces.append(text[position:start])
            if text.startswith("{{{{", start):
                pieces.append("{{")
                position = start + 4
                continue
            position, piece = max(text.find("}}", start), start) + 2, UNKNOWN
            with self._runner.shell.analyser.as_far_as_possible(self._runner.shell):
                parser = Parser(text, start + 2)
                piece, position = self._evaluate(parser.interpolation(), local), parser.at
            pieces.append(piece)
        return "".join(pieces) + text[position:]

    def _variable(self, name: str) -> str:
        if name not in self._values:
            # A variable that refers to itself stays unknown.
            self._values[name] = UNKNOWN
            if name in self._file.variables:
                self._values[name] = self._evaluate(self._file.variables[name], {})
        return self._values[name]

    def _evaluate(self, expression: Expression, local: dict[str, str]) -> str:
        kind, *operands = expression
        self._runner.tick()
        if kind == "text":
            return str(operands[0])
        if kind == "name":
            return local[operands[0]] if operands[0] in local else self._variable(operands[0])
        if kind == "backtick":
            return self._output(operands[0], ())
        if kind == "call" and operands[0] == "f-string":
            return self._interpolate(self._evaluate(operands[1][0], local), local)
        if kind == "call":
            return self._call(operands[0], [self._evaluate(one, local) for one in operands[1]])
        left = self._evaluate(operands[0], local)
        if kind == "if":
            return self._evaluate(operands[1 if self._reading.holds(left) else 2], local)
        if kind in ("&&", "||") and bool(left) == (kind == "||"):
            return left
        right = self._evaluate(operands[1], local)
        if len(left) + len(right) > MAX_TEXT:
            raise over_limit(f"a value grows past {MAX_TEXT:,} characters")
        if kind in ("+", "/"):
            return f"{left}/{right}" if kind == "/" else left + right
        # A regular expression is not tried, since one can take any time.
        if not is_known(left + right) or "~" in kind:
            return UNKNOWN
        return right if kind in ("&&", "||") else "true" if (left == right) == (kind == "==") else ""

    def _output(self, command: str, arguments: Argv) -> str:
        task = f"a backtick in {self._path}"
        return self._runner.run(command, task, self._folder, {}, (command, *arguments)).removesuffix("\n")

    def _call(self, name: str, arguments: list[str]) -> str:
        match re.sub("_dir$", "_directory", name), arguments:
            case (("env" | "env_var" | "env_var_or_default"), [variable, *default]):
                found = self._runner.variable(variable)
                return found if found is not None else default[0] if default else UNKNOWN
            case "shell", [command, *rest]:
                return self._output(command, tuple(rest))
            case (("justfile" | "source_file"), []):
                return self._path
            case (("justfile_directory" | "source_directory"), []):
                return os.path.dirname(self._path)
            case (("absolute_path" | "canonicalize"), [path]) if is_known(path):
                return resolve(self._folder, path)
            case (("invocation_directory" | "invocation_directory_native"), []):
                return self._runner.folder
            case "home_directory", []:
                return self._runner.variable("HOME") or UNKNOWN
        function = _TEXT_FUNCTIONS.get((name, len(arguments)))
        return function(*arguments) if function else UNKNOWN


def _take_arguments(recipe: Recipe, words: list[str]) -> _Arguments:
    """Take a recipe's options and operands off the front of `words`. What is left names further recipes."""
    parameters, arguments = recipe.parameters, _Arguments()
    options = {option: at for at, parameter in enumerate(parameters) for option in parameter.options}
    counts = {option: int(parameters[at].switched_to is None) for option, at in options.items()}
    places = [at for at, parameter in enumerate(parameters) if not parameter.options]
    takes_rest = any(parameter.marks.strip("$") for parameter in parameters)
    while words:
        if options and words[0] == "--":
            options, _ = {}, words.pop(0)
        elif options and words[0].startswith("-") and words[0] != "-":
            for option, values in next_options(words, counts):
                if option in options:
                    arguments[options[option]] = values[0] if values else parameters[options[option]].switched_to or ""
        elif places or takes_rest:
            arguments[places.pop(0) if places else len(parameters) + len(arguments)] = words.pop(0)
        else:
            break
    return arguments


def _is_for_this_system(recipe: Recipe) -> bool:
    systems = _SYSTEMS & {*recipe.attributes}
    return not systems or bool(systems & {_SYSTEM, "unix"})
