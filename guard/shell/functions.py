"""Shell functions: every body that a name has been given, followed at each call."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from .call import CallContext
from .process import ShellProcess
from .syntax import Function
from .values import UNKNOWN
from .walker import Walker

# Past this many steps, an installed script's function is followed only for arguments that it has not had before.
_THOROUGH_STEPS = 15_000


class Functions:
    """The shell functions that the text has defined so far. `deeper` counts a call against the nesting limit."""

    def __init__(self, deeper: Callable[[], AbstractContextManager[None]]) -> None:
        self._deeper = deeper
        self._bodies: dict[str, list[tuple[Function, CallContext]]] = {}
        self._calls: dict[Function, set[tuple[str, ...]]] = {}
        self._active: list[Function] = []

    def __contains__(self, name: str) -> bool:
        return name in self._bodies

    def names(self) -> list[str]:
        return list(self._bodies)

    def define(self, function: Function, context: CallContext) -> None:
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
        repeated = arguments in seen and defined.lenient and shell.analyser.steps > _THOROUGH_STEPS
        if repeated or self._active.count(function) > 1:
            return UNKNOWN
        seen.add(arguments)
        self._active.append(function)
        try:
            inner = context.through(f"{function.name}()")._replace(lenient=defined.lenient)
            with self._deeper():
                return Walker(shell).call(function.body, arguments, inner)
        finally:
            self._active.pop()
