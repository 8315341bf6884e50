"""Shell functions: every body that a name has been given, followed at each call."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager

from .call import CallContext
from .process import ShellProcess
from .scope import Changes
from .syntax import Function
from .values import FETCHED, UNKNOWN, is_fetched, is_known, program_name
from .walker import Walker

# Past this many steps, an installed script's function is followed only for arguments that it has not had before.
# If another function calls it and it has started nothing guarded, they must also be more than new data.
_THOROUGH_STEPS = 15_000
# Past this many, it is not followed again while its arguments and the variables that it read stay the same.
_STEPS_BEFORE_REUSE = 1_000
# An argument that may choose what a function runs: a subcommand, an option, a path or a script.
_MAY_CHOOSE = r"-*[A-Za-z_][\w:=-]*|\.*/.*|.*\.(?:ba)?sh"
# A script, a subcommand or an option for which a library's function is followed again.
_MAY_DESTROY = r"\.(ba)?sh$|(^|[-_:])(del|destroy|drop|purge|wipe|remove|rm|reset|prune|clean|down|uninstall|force)\w*$"


class Functions:
    """The shell functions that the text has defined so far.

    `deeper` counts a call against the nesting limit, and `guarded` gives the programs that are worth following.
    """

    def __init__(
        self, deeper: Callable[[], AbstractContextManager[None]], guarded: Callable[[], frozenset[str]]
    ) -> None:
        self._deeper, self._guarded = deeper, guarded
        # For calls that changed no variable, by input and arguments: the variables that were read, and the output.
        self._results: dict[tuple[Function, str | None, tuple[str, ...]], tuple[Changes, str]] = {}
        # The functions that have started a guarded program or a shell. For the others, an outline of arguments will do.
        self._notable: set[Function] = set()
        # The functions of very large files that were sourced, such as version managers.
        self._library: set[Function] = set()
        self._bodies: dict[str, list[tuple[Function, CallContext]]] = {}
        self._calls: dict[Function, set[tuple[str, ...]]] = {}
        self._active: list[tuple[Function, tuple[str, ...]]] = []

    def __contains__(self, name: str) -> bool:
        return name in self._bodies

    def names(self) -> list[str]:
        return list(self._bodies)

    def define(self, function: Function, context: CallContext, *, in_library: bool) -> None:
        if in_library:
            self._library.add(function)
        bodies = self._bodies.setdefault(function.name, [])
        if all(known is not function for known, _ in bodies[-8:]):
            bodies.append((function, context))

    def call(self, shell: ShellProcess, argv: tuple[str, ...], context: CallContext) -> str:
        # Which definition is in force may depend on a branch, so the latest few are all followed.
        bodies = self._bodies[argv[0]][-4:]
        if len(bodies) == 1:
            return self._follow(shell, *bodies[0], argv[1:], context)
        outcomes = []
        for function, defined in bodies:
            mark = shell.scope.mark()
            with shell.perhaps():
                self._follow(shell, function, defined, argv[1:], context)
            outcomes.append(shell.scope.undo(mark))
        shell.scope.join(outcomes)
        return UNKNOWN

    def follow_uncalled(self, shell: ShellProcess) -> None:
        """Follow the functions that nothing called. The agent's shell keeps them, so its next command may call them."""
        for function, defined in [entry for bodies in self._bodies.values() for entry in bodies]:
            if function not in self._calls and not defined.lenient:
                guess = defined._replace(guess=True)
                with shell.perhaps():
                    self._follow(shell, function, guess, (UNKNOWN,), guess)

    def _follow(
        self,
        shell: ShellProcess,
        function: Function,
        defined: CallContext,
        arguments: tuple[str, ...],
        context: CallContext,
    ) -> str:
        seen = self._calls.setdefault(function, set())
        is_hurried = defined.lenient and shell.analyser.steps > _THOROUGH_STEPS
        is_helper = bool(self._active) and function not in self._notable
        repeated = is_hurried and (arguments in seen or (is_helper and self._is_only_new_data(arguments, seen)))
        if seen and self._active and {function, self._active[-1][0]} <= self._library:
            repeated = repeated or self._is_nothing_new(function, arguments, seen)
        is_late = shell.analyser.steps > _STEPS_BEFORE_REUSE
        is_circular = defined.lenient and is_late and (function, arguments) in self._active
        if repeated or is_circular or [one for one, _ in self._active].count(function) > 1:
            return UNKNOWN
        scope, notable_calls = shell.scope, shell.analyser.notable_calls
        outline = tuple(map(self._outline, arguments))
        if is_late:
            for key in (arguments,) if function in self._notable else (arguments, outline):
                read, output = self._results.get((function, context.stdin, key), (None, ""))
                if read and all(scope.get(name) == value for name, value in read.items()):
                    scope.expanded.update(read)
                    return output if key is arguments else _outline_of_output(output)
        seen.add(arguments)
        self._active.append((function, arguments))
        mark, outer, scope.expanded = scope.mark(), scope.expanded, {"PWD"}
        try:
            inner = context.through(f"{function.name}()")._replace(lenient=defined.lenient)
            with self._deeper():
                output = Walker(shell).call(function.body, arguments, inner)
        finally:
            self._active.pop()
            expanded, scope.expanded = scope.expanded, outer | scope.expanded
        if shell.analyser.notable_calls != notable_calls:
            self._notable.add(function)
        if defined.lenient and not (context.guess or context.task or shell.leaving or scope.has_changed(mark)):
            read = {name: scope.get(name) for name in expanded}
            self._results[function, context.stdin, outline] = read, _outline_of_output(output)
            self._results[function, context.stdin, arguments] = read, output
        return output

    def _is_nothing_new(self, function: Function, arguments: tuple[str, ...], seen: set[tuple[str, ...]]) -> bool:
        """Whether a library's call of its own function, which has been followed before, can be passed over."""
        is_telling = any(self._names_guarded(one) or re.search(_MAY_DESTROY, one) for one in arguments)
        return self._is_only_new_data(arguments, seen) if is_telling or function in self._notable else True

    def _is_only_new_data(self, arguments: tuple[str, ...], seen: set[tuple[str, ...]]) -> bool:
        """Whether an earlier call had these arguments, but for some that are only data, such as a version."""
        is_data = [not re.fullmatch(_MAY_CHOOSE, one) and not self._names_guarded(one) for one in arguments]
        return any(
            len(earlier) == len(arguments)
            and all(data or old == new for data, old, new in zip(is_data, earlier, arguments, strict=True))
            for earlier in seen
        )

    def _names_guarded(self, argument: str) -> bool:
        return not self._guarded().isdisjoint(map(program_name, argument.split()))

    def _outline(self, argument: str) -> str:
        """An argument as far as it could choose a branch or a program. One message or version is as good as another."""
        is_data = " " in argument or not is_known(argument) or argument.lstrip("v")[:1].isdecimal()
        return UNKNOWN if is_data and self._guarded().isdisjoint(argument.split()) else argument


def _outline_of_output(output: str) -> str:
    return FETCHED if is_fetched(output) else UNKNOWN if output else ""
