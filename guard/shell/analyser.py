"""What one command goes on to run: functions, aliases, builtins, wrappers, shells and scripts."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from ...policy.commands import fits
from ...store.policies.packs import pack_names, shipped_table
from . import builtins, utilities, wrappers
from .argv import Argv, quote, shell_options, values_of
from .disk import BINARY, TOO_LARGE, Disk
from .functions import Functions
from .scope import ANYTHING, NOT_SET, Scope, Value, one_of
from .syntax import Node
from .values import (
    FETCHED,
    MARKERS,
    MAX_DEPTH,
    MAX_SECONDS,
    MAX_TEXT,
    TRUSTED,
    UNKNOWN,
    UNSEEN,
    Call,
    Setting,
    Unanalysable,
    is_blank,
    is_exact,
    is_known,
    opaque,
    over_limit,
    program_name,
    shown,
)
from .walker import Walker

# Set when code that cannot be seen may have changed the environment, and with it the account or cluster in use.
LOST_TRACK = "<lost track>"
# With one of these, a program that cannot be known is only being asked about itself.
_QUERIES = ("--version", "--help", "-version", "-help", "-V", "-v", "-h")
_SECRET_NAMES = ("TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "_URL", "_URI", "_DSN", "_PROXY")


@cache
def listed(kind: str) -> frozenset[str]:
    """A list of programs from `config/shell/programs.toml`."""
    return frozenset(shipped_table("shell/programs").values[kind].split())


def local_scope(environment: Mapping[str, str], folder: str) -> Scope:
    """The shell that the agent's text starts in. Secrets are left unknown, so that nothing can print them."""

    def inherited(name: str) -> Value:
        if name == "PWD":
            return one_of([folder])
        if name in environment and name not in ("OLDPWD", "_"):
            return ANYTHING if any(part in name.upper() for part in _SECRET_NAMES) else one_of([environment[name]])
        return _conventional(name)

    return Scope(inherited)


def remote_scope() -> Scope:
    known = {"HOME": one_of(["/root"]), "PWD": ANYTHING, LOST_TRACK: ANYTHING}
    return Scope(lambda name: known.get(name) or _conventional(name))


def _conventional(name: str) -> Value:
    value = shipped_table("shell/programs").values["variables"].get(name)
    return NOT_SET if value is None else one_of([value.replace("?", UNKNOWN)])


class Analyser:
    """One analysis. `observe` is given each call, and `Unanalysable` is raised where the calls cannot be told."""

    def __init__(self, observe: Callable[[Call], None]) -> None:
        self.functions = Functions()
        self.traps: list[tuple[Walker, str, Setting]] = []
        self.steps = 0
        self._observe = observe
        self._deadline = time.monotonic() + MAX_SECONDS
        self._depth = 0
        self._trees: dict[str, Node] = {}
        self._scripts: list[str] = []

    def analyse(self, command: str | Argv, scope: Scope) -> None:
        """Follow a shell text, or the arguments that a program was really given."""
        walker = Walker(self, scope, Disk(real=True))
        try:
            if isinstance(command, str):
                self.evaluate(walker, command, Setting())
            else:
                self.start(walker, command, Setting())
            # Traps run last, when variables may have other values than they had when the trap was set.
            for trap in list(self.traps):
                self.follow_trap(*trap)
            self.functions.follow_uncalled(walker)
        except RecursionError:
            raise over_limit("the command is nested too deeply") from None

    def tick(self) -> None:
        self.steps += 1
        if time.monotonic() > self._deadline:
            raise over_limit(f"the analysis takes more than {MAX_SECONDS:g} seconds")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        if self._depth >= MAX_DEPTH:
            raise over_limit(f"the command is nested more than {MAX_DEPTH} levels deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def report(self, walker: Walker, argv: Argv, setting: Setting) -> Call:
        self.tick()
        call = Call(argv, setting, walker.scope, walker.disk)
        self._observe(call)
        return call

    def lose_track(self, walker: Walker) -> None:
        walker.scope.set(LOST_TRACK, ANYTHING, export=True)

    def run(self, walker: Walker, argv: Argv, setting: Setting) -> str:
        """A command as the shell finds it. A function or alias may be out of force, so the program is judged too."""
        name = argv[0]
        if name in walker.aliases and f"alias {name}" not in setting.via:
            rest = " ".join(quote(word) for word in argv[1:])
            self.evaluate(walker, f"{walker.aliases[name]} {rest}", setting.through(f"alias {name}"))
        if name not in self.functions:
            return self.start(walker, argv, setting)
        self.start(walker, argv, setting._replace(guess=True))
        walker.leaving = ""
        output = self.functions.call(walker, argv, setting)
        return UNKNOWN if name in utilities.UTILITIES else output

    def start(self, walker: Walker, argv: Argv, setting: Setting) -> str:
        """A builtin or a program."""
        if argv[0] in builtins.BUILTINS:
            self.report(walker, argv, setting)
            builtins.BUILTINS[argv[0]](walker, argv, setting)
            return ""
        with self.deeper():
            output = self._dispatch(walker, argv, setting)
        walker.status = None
        return output

    def _dispatch(self, walker: Walker, argv: Argv, setting: Setting) -> str:
        program = program_name(argv[0])
        if not is_exact(program):
            return self._unknown(walker, argv, setting)
        call = self.report(walker, argv, setting)
        if argv[0] == "eval":
            return self.evaluate(walker, " ".join(argv[1 + (argv[1:2] == ("--",)) :]), setting.through("eval"))
        if argv[0] in ("source", "."):
            return self._source(walker, call)
        if program in listed("shells"):
            return self._shell(walker, call)
        if program in listed("interpreters"):
            from .inline import follow_inline

            return follow_inline(walker, call)
        output = self._file(walker, call) if "/" in argv[0] else self._written_on_path(walker, call)
        wrapped = wrappers.follow(walker, call)
        if wrapped is None and output is None and not setting.guess:
            self._guess(walker, call)
        if _is_trusted(call):
            return TRUSTED
        return next(text for text in (wrapped, output, utilities.output_of(walker, call)) if text is not None)

    def evaluate(self, walker: Walker, text: str, setting: Setting) -> str:
        """Follow text as code, in this shell."""
        tree = self._parse(text, setting)
        with self.deeper():
            return UNKNOWN if tree is None else walker.run(tree, setting)

    def spawn(self, walker: Walker, text: str, arguments: Argv, setting: Setting) -> str:
        """Follow text as code, in a new shell whose `$0`, `$1` and so on are `arguments`."""
        child = Walker(self, Scope(walker.scope.exported, arguments), walker.disk)
        child.scope.set("BASH_SOURCE", one_of(arguments[:1]))
        child.uncertain = walker.uncertain
        first = len(self.traps)
        output = self.evaluate(child, text, setting)
        for trap in self.traps[first:]:
            self.follow_trap(*trap)
        del self.traps[first:]
        return output

    def follow_variable(self, walker: Walker, name: str, setting: Setting) -> None:
        """Follow the value of a variable such as `PAGER`, which some later program may run."""
        if name in listed("command_variables") and name not in setting.via:
            for text in walker.scope.texts(name):
                self.spawn(walker, text, ("sh",), setting.through(name)._replace(guess=True, stdin=None))

    def follow_trap(self, walker: Walker, text: str, setting: Setting) -> None:
        mark, walker.leaving = walker.scope.mark(), ""
        with walker.perhaps():
            self.evaluate(walker, text, setting)
        walker.scope.blur(mark)

    def _parse(self, text: str, setting: Setting) -> Node | None:
        from .lexer import parse

        if text not in self._trees:
            try:
                self._trees[text] = parse(text)
            except Unanalysable as error:
                # The unknown part of an installed script's `eval` may well hold the missing quote.
                if setting.guess or (setting.lenient and setting.via[-1] in ("eval", "trap")):
                    return None
                where = f" in {shown(setting.via[-1])}" if setting.via else ""
                raise Unanalysable(error.rule, f"{error}{where}", error.remedy) from None
        return self._trees[text]

    def _unknown(self, walker: Walker, argv: Argv, setting: Setting) -> str:
        """A program whose name is not known is judged by its arguments, as each program that it might be."""
        word, arguments = argv[0], argv[1:]
        if is_blank(word) and not word.strip(TRUSTED):
            self.lose_track(walker)
            return UNKNOWN
        verb = next((one for one in arguments if one in _QUERIES or not one.startswith("-")), UNKNOWN)
        hidden = is_blank(word) and is_blank(verb) and not setting.lenient
        if not setting.guess and (hidden or (FETCHED in word and is_blank(word))):
            raise opaque("it runs code from the network" if FETCHED in word else "the command to run cannot be known")
        self.report(walker, argv, setting)
        pattern = program_name(word).translate(dict.fromkeys(map(ord, MARKERS + "?["), "*"))
        guess = setting._replace(guess=True)
        if pattern.strip("*"):
            for name in self.functions.names():
                if fits(pattern, name):
                    with walker.perhaps():
                        self.functions.call(walker, (name, *arguments), setting)
        if "/" in word and "*" in word:
            self._file(walker, Call(argv, setting, walker.scope, walker.disk))
        if arguments and is_blank(word) and not setting.guess:
            for inner in (("sh", *arguments), arguments) if arguments[0] == "-c" else (arguments,):
                mark = walker.scope.mark()
                with walker.perhaps():
                    self.start(walker, inner, guess.through(word))
                walker.scope.undo(mark)
        return UNKNOWN

    def _guess(self, walker: Walker, call: Call) -> None:
        """An unlisted program may be a wrapper, so a guarded command among its arguments is judged as well."""
        known = pack_names()
        if call.program in known or call.program in listed("inert") or call.program in utilities.UTILITIES:
            return
        guess = call.setting.through(call.program)._replace(guess=True)
        starts = [(n, name) for n, word in enumerate(call.argv) if n and _matters(name := _program_in(word))]
        for start, name in starts[:8]:
            rest = call.argv[start + 1 :]
            self.start(walker, (name, *rest[rest[:1] == ("--",) :]), guess)
        for text in values_of(call.argv[1:], listed("command_options")):
            self.spawn(walker, text, ("sh",), guess)

    def _shell(self, walker: Walker, call: Call) -> str:
        letters, operands = shell_options(call.argv[1:])
        setting = call.setting.through(call.program)
        if "n" in letters:
            return ""
        if "c" in letters:
            return self.spawn(walker, operands[0], operands[1:] or call.argv[:1], setting) if operands else ""
        if operands and "s" not in letters and operands[0] not in ("/dev/stdin", "/dev/fd/0"):
            return self._script(walker, call, operands, lambda text, inner: self.spawn(walker, text, operands, inner))
        text = _code(call.setting.stdin or "", "the shell's input")
        return self.spawn(walker, text, (call.argv[0], *operands), setting._replace(stdin=None))

    def _source(self, walker: Walker, call: Call) -> str:
        def follow(text: str, setting: Setting) -> str:
            saved = walker.scope.save(["BASH_SOURCE"])
            walker.scope.set("BASH_SOURCE", one_of(call.argv[1:2]))
            tree = self._parse(text, setting)
            output = UNKNOWN if tree is None else walker.call(tree, call.argv[2:] or None, setting)
            walker.scope.join([saved])
            # The rest of the agent's own text is judged even if the file seems to exit.
            walker.leaving = walker.leaving if call.setting.lenient else ""
            return output

        if not call.argv[1:]:
            return ""
        if call.read(call.argv[1]) == UNSEEN:
            self.lose_track(walker)
        return self._script(walker, call, call.argv[1:], follow)

    def _script(self, walker: Walker, call: Call, argv: Argv, follow: Callable[[str, Setting], str]) -> str:
        """Follow a script file. One that is not there is let through, as nothing that the text shows can run."""
        text = call.read(argv[0])
        if text in (UNSEEN, BINARY) or self._scripts.count(text) > 1:
            return UNKNOWN
        own = argv[0].startswith("/dev/") or any(map(call.disk.wrote, call.paths(argv[0])))
        setting = call.setting.through(argv[0])._replace(lenient=call.setting.lenient or not own)
        self._scripts.append(text)
        try:
            return follow(_code(text, "the script"), setting._replace(stdin=None) if text == setting.stdin else setting)
        finally:
            self._scripts.pop()

    def _written_on_path(self, walker: Walker, call: Call) -> str | None:
        if not call.disk.wrote_name(call.argv[0]):
            return None
        folders = (folder for listing in call.scope.texts("PATH") for folder in listing.split(os.pathsep))
        places = (path for folder in folders for path in call.paths(os.path.join(folder, call.argv[0])))
        path = next(filter(call.disk.wrote, places), None)
        return path and self._file(walker, Call((path, *call.argv[1:]), call.setting, call.scope, call.disk))

    def _file(self, walker: Walker, call: Call) -> str | None:
        """A program named by its path: a link to or copy of a guarded one, or a script."""
        for path in call.paths(call.argv[0]):
            origin = call.disk.origins.get(path) or (
                os.path.realpath(path) if call.disk.real and is_known(path) else ""
            )
            if program_name(origin) != call.program and program_name(origin) in pack_names():
                return self.start(walker, (program_name(origin), *call.argv[1:]), call.setting.through(call.argv[0]))
        text = call.read(call.argv[0])
        if is_blank(text[:1]) and not call.program.endswith((".sh", ".bash")):
            return None
        first = text[2:200].partition("\n")[0].split() if text.startswith("#!") else ["sh"]
        names = [program_name(word) for word in first]
        if any(name in listed("shells") for name in names):
            return self._script(walker, call, call.argv, lambda code, inner: self.spawn(walker, code, call.argv, inner))
        interpreter = next((name for name in names if name in listed("interpreters")), None)
        return self.start(walker, (interpreter, *call.argv), call.setting) if interpreter else None


def _program_in(word: str) -> str:
    """The program that a path, an image or a package such as `nixpkgs#terraform` stands for."""
    return wrappers.package_program(program_name(word.rpartition("#")[2]))


def _matters(program: str) -> bool:
    """Whether a program has rules, or runs other commands in a process of its own."""
    if program in pack_names() or program in listed("shells") or program in listed("interpreters"):
        return True
    return not shipped_table("shell/wrappers").values.get(program, {"builtin": True}).get("builtin")


def _code(text: str, what: str) -> str:
    if text == TOO_LARGE:
        raise over_limit(f"{what} is larger than {MAX_TEXT:,} bytes")
    return text


def _is_trusted(call: Call) -> bool:
    patterns = shipped_table("shell/programs").values["trusted"].get(call.program)
    return patterns is not None and (not patterns or any(fits(patterns, word) for word in call.argv[1:3]))
