"""What one command goes on to run: functions, aliases, builtins, wrappers, shells and scripts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from ...policy.commands import fits
from ...store.policies.packs import pack_names, shipped_table
from ..diagnostics import trace
from . import builtins, setup_code, utilities, wrappers
from .argv import Argv, after_dashes, quote, shell_options, values_of
from .call import Call, CallContext
from .disk import BINARY, Disk, require_readable
from .functions import Functions
from .process import ShellProcess
from .scope import ANYTHING, ARGUMENTS, Scope, one_of
from .syntax import Function, Node
from .values import (
    DOWNLOADS,
    FETCHED,
    MARKERS,
    MAX_DEPTH,
    MAX_STEPS,
    MAX_TASK_STEPS,
    RUN_DOWNLOAD,
    TRUSTED,
    UNKNOWN,
    UNSEEN,
    Unanalysable,
    is_exact,
    is_fetched,
    is_fully_unknown,
    is_known,
    opaque,
    over_limit,
    program_name,
    shown,
)
from .walker import Walker

# These options only ask a program about itself, so `$TOOL --version` may run although the program is unknown.
_QUERIES = ("--version", "--help", "-version", "-help", "-V", "-v", "-h")
# Holding a call against the rules takes about as long as this many steps of following a tree.
_STEPS_OF_A_CALL = 4
# And so does looking at each file that it changes.
_STEPS_OF_A_PATH = 8
# Of an installed script with more characters than this, only the parts that are reached are parsed.
_LARGE_SCRIPT = 16_000
# A sourced file with more characters than this is a library, whose calls of its own functions are followed less often.
_LIBRARY = 100_000


@cache
def listed(kind: str) -> frozenset[str]:
    """A list of programs from `config/shell/programs.toml`."""
    return frozenset(shipped_table("shell/programs").values[kind].split())


class Analyser:
    """One analysis of one text: it finds what each command goes on to run, within the limits of work and depth.

    `observe` is given each call that is found, and says whether a rule decided it. `Unanalysable` is raised where the
    calls cannot be told. A method that returns a string gives what the command would print, so that text piped into a
    shell can be followed too.
    """

    def __init__(self, observe: Callable[[Call], bool | None]) -> None:
        self._functions = Functions(self._deeper, worth_following)
        self._traps: list[tuple[ShellProcess, str, CallContext]] = []
        self.steps, self._last_step = 0, MAX_STEPS
        self._observe = observe
        # How many calls so far were of a program that has rules, or of `eval` or a shell.
        self.notable_calls = 0
        self._download_markers: dict[str, str] = {}
        self._depth = 0
        self._trees: dict[str, Node] = {}
        self._scripts: list[str] = []
        self._libraries: set[str] = set()

    def analyse(self, command: str | Argv, scope: Scope) -> None:
        """Follow a shell text, or the arguments that a program was really given."""
        shell = ShellProcess(self, scope, Disk(real=True))
        try:
            if isinstance(command, str):
                self._evaluate(shell, command, CallContext())
            else:
                self.start(shell, command, CallContext())
            # Traps run last, when variables may have other values than they had when the trap was set.
            for trap in list(self._traps):
                self._follow_trap(*trap)
            self._functions.follow_uncalled(shell)
        except RecursionError:
            raise over_limit("the command is nested too deeply") from None

    def tick(self, steps: int = 1) -> None:
        """Count some steps of work, and raise if there have been too many."""
        self.steps += steps
        if self.steps > self._last_step:
            raise over_limit(f"the analysis takes more than {MAX_STEPS:,} steps")

    @contextmanager
    def as_far_as_possible(self, shell: ShellProcess) -> Iterator[None]:
        """A block for a task. It ends, with no refusal, at what cannot be analysed, and it changes no variable.

        It gets only a share of the steps that are left, so that what comes after it is judged too.
        """
        mark, traps = shell.scope.mark(), len(self._traps)
        with self._share_of_steps(shell):
            yield
        shell.scope.undo(mark)
        del self._traps[traps:]

    @contextmanager
    def _share_of_steps(self, shell: ShellProcess) -> Iterator[None]:
        """A block that may take most of the steps that are left. If it cannot be analysed, it is passed over."""
        last_step, mark, calls = self._last_step, shell.scope.mark(), len(shell.locals)
        uncertain, repeats = shell.uncertain, shell.repeats
        self._last_step = self.steps + min(MAX_TASK_STEPS, (last_step - self.steps) * 4 // 5)
        try:
            yield
        except (Unanalysable, RecursionError) as error:
            trace(f"left to the shims: {error}")
            self.steps = min(self.steps, self._last_step)
            shell.scope.undo(mark)
            del shell.locals[calls:]
            shell.uncertain, shell.repeats, shell.status, shell.leaving = uncertain, repeats, None, ""
        finally:
            self._last_step = last_step

    def _apart_in_a_task(self, shell: ShellProcess, context: CallContext) -> AbstractContextManager[None]:
        """A block for a script or function that a task calls, so that a long one does not hide the rest of the task."""
        return self._share_of_steps(shell) if context.task and not (self._scripts or shell.locals) else nullcontext()

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        if self._depth >= MAX_DEPTH:
            raise over_limit(f"the command is nested more than {MAX_DEPTH} levels deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def report(self, shell: ShellProcess, argv: Argv, context: CallContext) -> Call:
        """Tell the observer of a program that could be started."""
        self.tick(_STEPS_OF_A_CALL + len(argv) // 2 + (sum(map(len, argv)) + len(context.stdin or "")) // 200)
        call = Call(argv, context, shell.scope, shell.disk)
        if call.program in listed("editors") and argv[1:] != ("/dev/null",):
            self.tick(_STEPS_OF_A_PATH * len(argv))
        is_notable = self._observe(call) or call.program in pack_names() or call.program in listed("shells")
        self.notable_calls += bool(is_notable or call.program == "eval")
        return call

    def download_marker(self, url: str) -> str:
        """The marker that stands for the content at a URL."""
        markers = self._download_markers
        return markers.setdefault(url, DOWNLOADS[len(markers) : len(markers) + 1] or FETCHED)

    def run_download(self, shell: ShellProcess, code: str, context: CallContext) -> None:
        """Refuse to run code from the network, unless a rule decides on each URL that it came from."""
        urls = [url for url, marker in self._download_markers.items() if marker in code and marker != FETCHED]
        is_excused = context.guess or bool(context.task)
        sources: list[Argv] = [(url,) for url in urls]
        if code.strip("".join(self._download_markers[url] for url in urls)) and not is_excused:
            # Nobody can rewrite an installed script so that its URL shows, so the rule names the script instead.
            if not (script := _outermost_script(context)):
                raise opaque("it runs code from the network")
            sources.append(("from", script))
        for source in sources:
            # As a guess, the call is listed only if a rule decides it.
            call = Call((RUN_DOWNLOAD, *source), context._replace(guess=True, stdin=None), shell.scope, shell.disk)
            if not self._observe(call) and not is_excused:
                from .downloads import refusal

                raise refusal(source)
        shell.lose_track()

    def run(self, shell: ShellProcess, argv: Argv, context: CallContext) -> str:
        """Follow a command as the shell looks it up: an alias, a function, and then a builtin or a program.

        The alias or function may not be in force when the command runs, so the program of that name is judged as well.
        An installed script's helper with a name such as `log_error` is taken to be no program's.
        """
        name = argv[0]
        if name in shell.aliases and f"alias {name}" not in context.via:
            rest = " ".join(quote(word) for word in argv[1:])
            self._evaluate(shell, f"{shell.aliases[name]} {rest}", context.through(f"alias {name}"))
        if name not in self._functions:
            return self.start(shell, argv, context)
        if not context.lenient or name in worth_following() or name in builtins.BUILTINS or "_" not in name:
            self.start(shell, argv, context._replace(guess=True))
        shell.leaving = ""
        with self._apart_in_a_task(shell, context):
            output = self._functions.call(shell, argv, context)
            return UNKNOWN if name in utilities.UTILITIES else output
        return UNKNOWN

    def start(self, shell: ShellProcess, argv: Argv, context: CallContext) -> str:
        """Follow a builtin or a program, passing over aliases and functions as `command` does."""
        if argv[0] in builtins.BUILTINS:
            # An installed script's tests and declarations are most of its commands, and start nothing.
            if not context.lenient:
                self.report(shell, argv, context)
            builtins.BUILTINS[argv[0]](shell, argv, context)
            return ""
        with self._deeper():
            output = self._dispatch(shell, argv, context)
        shell.status = None
        return output

    def _dispatch(self, shell: ShellProcess, argv: Argv, context: CallContext) -> str:
        program = program_name(argv[0])
        if not is_exact(program):
            return self._unknown_program(shell, argv, context)
        call = self.report(shell, argv, context)
        if argv[0] == "eval":
            return self._evaluate(shell, " ".join(after_dashes(argv[1:])), context.through("eval"))
        if argv[0] in ("source", "."):
            return self._source(shell, call)
        if program in listed("shells"):
            return self._shell(shell, call)
        if program in _task_runners():
            self._follow_tasks(shell, call)
        if program in listed("interpreters"):
            from .inline import follow_inline

            return follow_inline(shell, call)
        if interpreter := _interpreter_chosen_by_launcher(call):
            return self.start(shell, (interpreter, *argv), context)
        output = self._program_file(shell, call) if "/" in argv[0] else self._written_on_path(shell, call)
        wrapped = wrappers.follow(shell, call)
        if wrapped is None and output is None and not context.guess:
            self._try_as_wrapper(shell, call)
        if setup_code.is_listed(call):
            return TRUSTED
        # Asked in every case, since it also notes the files that the program writes.
        usual_output = utilities.output_of(shell, call)
        printed = next(text for text in (wrapped, output, usual_output) if text is not None)
        if wrapped is None and program not in utilities.UTILITIES and setup_code.has_the_shape(call):
            return printed.replace(UNKNOWN, TRUSTED)
        return printed

    def _follow_tasks(self, shell: ShellProcess, call: Call) -> None:
        from .tasks.runner import Runner

        module = __import__(f"tasks.{_task_runners()[call.program]}", globals(), None, ["follow"], 1)
        for folder in filter(is_known, call.paths(".")):
            with self.as_far_as_possible(shell):
                module.follow(Runner(shell, call, folder))

    def _evaluate(self, shell: ShellProcess, text: str, context: CallContext) -> str:
        """Follow text as code, in this shell."""
        tree = self._parse(text, context)
        with self._deeper():
            return UNKNOWN if tree is None else Walker(shell).run(tree, context)

    def spawn(self, shell: ShellProcess, text: str, arguments: Argv, context: CallContext) -> str:
        """Follow text as code, in a new shell whose `$0`, `$1` and so on are `arguments`."""
        child = ShellProcess(self, Scope(shell.scope.exported, arguments), shell.disk)
        child.scope.set("BASH_SOURCE", one_of(arguments[:1]))
        child.uncertain = shell.uncertain
        first = len(self._traps)
        output = self._evaluate(child, text, context)
        for trap in self._traps[first:]:
            self._follow_trap(*trap)
        del self._traps[first:]
        return output

    def follow_variable(self, shell: ShellProcess, name: str, context: CallContext) -> None:
        """Follow the value of a variable such as `PAGER`, which some later program may run."""
        if name in listed("command_variables") and name not in context.via:
            for text in shell.scope.texts(name):
                self.spawn(shell, text, ("sh",), context.through(name)._replace(guess=True, stdin=None))

    def define_function(self, function: Function, context: CallContext) -> None:
        self._functions.define(function, context, in_library=not self._libraries.isdisjoint(self._scripts[-1:]))

    def set_trap(self, shell: ShellProcess, text: str, context: CallContext) -> None:
        """Follow a trap's text now, as it may fire at once, and keep it to be followed again when the shell ends."""
        self._traps.append((shell, text, context))
        self._follow_trap(shell, text, context)

    def _follow_trap(self, shell: ShellProcess, text: str, context: CallContext) -> None:
        mark, shell.leaving = shell.scope.mark(), ""
        with shell.perhaps():
            self._evaluate(shell, text, context)
        shell.scope.join_partial(mark)

    def _parse(self, text: str, context: CallContext) -> Node | None:
        from .lexer import parse

        if text not in self._trees:
            defers = context.lenient and len(text) > _LARGE_SCRIPT
            self.tick(len(text) // (100 if defers else 16))
            try:
                self._trees[text] = parse(text, defers=defers)
            except Unanalysable as error:
                # A guess may not be shell text at all. In an installed script's `eval`, the syntax error may come from
                # a part that is unknown, such as one that holds a closing quote.
                if context.guess or context.task or (context.lenient and context.via[-1] in ("eval", "trap")):
                    return None
                where = f" in {shown(context.via[-1])}" if context.via else ""
                raise Unanalysable(error.rule, f"{error}{where}", error.remedy) from None
        return self._trees[text]

    def _unknown_program(self, shell: ShellProcess, argv: Argv, context: CallContext) -> str:
        """Follow a command whose program is not known, such as `$TOOL destroy`.

        It is refused if its first operand is unknown too. Otherwise it is reported, and the rules try its arguments
        with each program that it might be. It is also tried as a function, a script and a wrapper.
        """
        word, arguments = argv[0], argv[1:]
        if is_fully_unknown(word) and not word.strip(TRUSTED):
            shell.lose_track()
            return UNKNOWN
        if is_fetched(word) and is_fully_unknown(word):
            self.run_download(shell, word, context)
            if not context.guess:
                return UNKNOWN
        verb = next((one for one in arguments if one in _QUERIES or not one.startswith("-")), UNKNOWN)
        hidden = is_fully_unknown(word) and is_fully_unknown(verb) and not context.lenient
        if hidden and not context.guess:
            raise opaque("the command to run cannot be known")
        if context.task and is_fully_unknown(word):
            return UNKNOWN
        call = self.report(shell, argv, context)
        pattern = program_name(word).translate(dict.fromkeys(map(ord, MARKERS + "?["), "*"))
        guess = context._replace(guess=True)
        if pattern.strip("*"):
            for name in self._functions.names():
                if fits(pattern, name):
                    with shell.perhaps():
                        self._functions.call(shell, (name, *arguments), context)
        if "/" in word and "*" in word:
            self._program_file(shell, Call(argv, context, shell.scope, shell.disk))
        if arguments and is_fully_unknown(word) and not context.guess:
            for inner in (("sh", *arguments), arguments) if arguments[0] == "-c" else (arguments,):
                mark = shell.scope.mark()
                with shell.perhaps():
                    self.start(shell, inner, guess.through(word))
                shell.scope.undo(mark)
        return TRUSTED if setup_code.has_the_shape(call) else UNKNOWN

    def _try_as_wrapper(self, shell: ShellProcess, call: Call) -> None:
        """An unlisted program may be a wrapper, so a guarded command among its arguments is judged as well."""
        if not may_be_wrapper(call.program):
            return
        guess = call.context.through(call.program)._replace(guess=True)
        named = enumerate(map(_program_in, call.argv[1:]), 1)
        starts = [(position, name) for position, name in named if name in worth_following()]
        for start, name in starts[:8]:
            self.start(shell, (name, *after_dashes(call.argv[start + 1 :])), guess)
        for text in values_of(call.argv[1:], listed("command_options")):
            self.spawn(shell, text, ("sh",), guess)

    def _shell(self, shell: ShellProcess, call: Call) -> str:
        """Follow the code that a shell is given: with `-c`, in a script, or on its standard input."""
        letters, operands = shell_options(call.argv[1:])
        context = call.context.through(call.program)
        if "n" in letters:
            return ""
        if "c" in letters:
            return self.spawn(shell, operands[0], operands[1:] or call.argv[:1], context) if operands else ""
        if operands and "s" not in letters and operands[0] not in ("/dev/stdin", "/dev/fd/0"):
            if "." not in (name := program_name(operands[0])) and wrappers.spec_for(name):
                # A launcher such as gradlew is a shell script, but what it starts cannot be told from its text.
                self.start(shell, (name, *operands[1:]), context._replace(guess=True))
            return self._script(shell, call, operands, lambda text, inner: self.spawn(shell, text, operands, inner))
        text = require_readable(call.context.stdin or "", "the shell's input")
        return self.spawn(shell, text, (call.argv[0], *operands), context._replace(stdin=None))

    def _source(self, shell: ShellProcess, call: Call) -> str:
        def follow(text: str, context: CallContext) -> str:
            saved = shell.scope.save(["BASH_SOURCE"])
            shell.scope.set("BASH_SOURCE", one_of(call.argv[1:2]))
            tree = self._parse(text, context)
            if context.lenient and len(text) > _LIBRARY:
                self._libraries.add(text)
            # With no arguments the file sees the caller's, and the agent's own shell has none.
            is_outermost = not shell.locals and shell.scope.texts("0") == [UNKNOWN]
            sees_none = context.lenient and is_outermost and shell.scope.get(ARGUMENTS) == ANYTHING
            arguments = call.argv[2:] or (() if sees_none else None)
            output = UNKNOWN if tree is None else Walker(shell).call(tree, arguments, context)
            shell.scope.join([saved])
            # The rest of the agent's own text is judged even if the file seems to exit.
            shell.leaving = shell.leaving if call.context.lenient else ""
            return output

        if not call.argv[1:]:
            return ""
        if call.read(call.argv[1]) == UNSEEN:
            shell.lose_track()
        return self._script(shell, call, call.argv[1:], follow)

    def _script(self, shell: ShellProcess, call: Call, argv: Argv, follow: Callable[[str, CallContext], str]) -> str:
        """Follow a script file. A missing one is let through, as there is no code to judge."""
        text = call.read(argv[0])
        if text in (UNSEEN, BINARY) or self._scripts.count(text) > 1:
            return UNKNOWN
        own = argv[0].startswith("/dev/") or any(map(call.disk.wrote, call.paths(argv[0])))
        context = call.context.through(argv[0])._replace(lenient=call.context.lenient or not own)
        context = context._replace(stdin=None) if text == context.stdin else context
        with self._apart_in_a_task(shell, context):
            self._scripts.append(text)
            try:
                return follow(require_readable(text, "the script"), context)
            finally:
                self._scripts.pop()
        return UNKNOWN

    def _written_on_path(self, shell: ShellProcess, call: Call) -> str | None:
        """Follow a program that this text wrote into a folder on PATH. None if it wrote no such file."""
        if not call.disk.wrote_name(call.argv[0]):
            return None
        folders = (folder for listing in call.scope.texts("PATH") for folder in listing.split(os.pathsep))
        places = (path for folder in folders for path in call.paths(os.path.join(folder, call.argv[0])))
        path = next(filter(call.disk.wrote, places), None)
        return path and self._program_file(shell, Call((path, *call.argv[1:]), call.context, call.scope, call.disk))

    def _program_file(self, shell: ShellProcess, call: Call) -> str | None:
        """Follow a program named by its path, if it is a script or a link to or copy of a guarded one. Else None."""
        for path in call.paths(call.argv[0]):
            origin = call.disk.origins.get(path) or (
                os.path.realpath(path) if call.disk.real and is_known(path) else ""
            )
            if program_name(origin) != call.program and program_name(origin) in pack_names():
                return self.start(shell, (program_name(origin), *call.argv[1:]), call.context.through(call.argv[0]))
        text = call.read(call.argv[0])
        if is_fully_unknown(text[:1]) and not call.program.endswith((".sh", ".bash")):
            return None
        if not text.startswith("#!") and (interpreter := _interpreter_of(call.program)):
            # A shell would run such a file as shell, which it probably is not, and a launcher by its extension.
            guess = Call(call.argv, call.context._replace(guess=True), call.scope, call.disk)
            self._script(shell, guess, call.argv, lambda code, inner: self.spawn(shell, code, call.argv, inner))
            return self.start(shell, (interpreter, *call.argv), call.context)
        first = text[2:200].partition("\n")[0].split() if text.startswith("#!") else ["sh"]
        names = [program_name(word) for word in first]
        if any(name in listed("shells") for name in names):
            return self._script(shell, call, call.argv, lambda code, inner: self.spawn(shell, code, call.argv, inner))
        interpreter = next((name for name in names if name in listed("interpreters")), "")
        return self.start(shell, (interpreter, *call.argv), call.context) if interpreter else None


def _outermost_script(context: CallContext) -> str:
    """The first script or function on the way to an installed script's command, such as `nvm`. Else ""."""
    names = (name for name in context.via if name.endswith("()") or "/" in name or "." in name)
    name = next(names, "") if context.lenient else ""
    return name.removesuffix("()") if is_exact(name) and "|" not in name else ""


def _task_runners() -> dict[str, str]:
    runners: dict[str, str] = shipped_table("shell/programs").values["task_runners"]
    return runners


def _interpreter_of(file_name: str) -> str:
    """The interpreter that a file's extension suggests, or ""."""
    extensions = shipped_table("shell/scripts").values["extensions"]
    return str(extensions.get(os.path.splitext(file_name)[1], ""))


def _interpreter_chosen_by_launcher(call: Call) -> str:
    """The interpreter that a launcher such as `uv run` starts for a script, whatever its first line says. Else ""."""
    if "." not in call.program or not call.context.via:
        return ""
    is_launched = call.context.via[-1] in shipped_table("shell/scripts").values["launchers"]
    return _interpreter_of(call.program) if is_launched else ""


def _program_in(word: str) -> str:
    """The program that a path, an image or a package such as `nixpkgs#terraform` stands for."""
    return wrappers.package_program(program_name(word.rpartition("#")[2]))


def may_be_wrapper(program: str) -> bool:
    """Whether nothing is known of a program that rules out its running an argument."""
    if program in pack_names():
        return program in shipped_table("commands/index").values["may_wrap"].split()
    return program not in listed("inert") and program not in utilities.UTILITIES


@cache
def worth_following() -> frozenset[str]:
    """The programs that have rules, or run other commands in a process of their own."""
    wrapping = (name for name, spec in shipped_table("shell/wrappers").values.items() if not spec.get("builtin"))
    return listed("shells").union(listed("interpreters"), pack_names(), wrapping, _task_runners())
