"""Shell functions: every body that a name has been given, followed at each call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .syntax import Function
from .values import UNKNOWN, Setting

if TYPE_CHECKING:
    from .walker import Walker

# Past this many steps, an installed script's function is followed only for arguments that it has not had before.
_THOROUGH_STEPS = 5_000


class Functions:
    def __init__(self) -> None:
        self._bodies: dict[str, list[tuple[Function, Setting]]] = {}
        self._calls: dict[Function, set[tuple[str, ...]]] = {}
        self._active: list[Function] = []

    def __contains__(self, name: str) -> bool:
        return name in self._bodies

    def names(self) -> list[str]:
        return list(self._bodies)

    def define(self, function: Function, setting: Setting) -> None:
        bodies = self._bodies.setdefault(function.name, [])
        if all(known is not function for known, _ in bodies[-8:]):
            bodies.append((function, setting))

    def call(self, walker: Walker, argv: tuple[str, ...], setting: Setting) -> str:
        # Which definition is in force may depend on a branch, so the latest few are all followed.
        bodies = self._bodies[argv[0]][-4:]
        if len(bodies) == 1:
            return self._follow(walker, *bodies[0], argv[1:], setting)
        outcomes = []
        for function, defined in bodies:
            mark = walker.scope.mark()
            with walker.perhaps():
                self._follow(walker, function, defined, argv[1:], setting)
            outcomes.append(walker.scope.undo(mark))
        walker.scope.join(outcomes)
        return UNKNOWN

    def follow_uncalled(self, walker: Walker) -> None:
        """An agent's shell outlives the command, so a function that its text defines may be called by the next."""
        for function, defined in [entry for bodies in self._bodies.values() for entry in bodies]:
            if function not in self._calls and not defined.lenient:
                guess = defined._replace(guess=True)
                with walker.perhaps():
                    self._follow(walker, function, guess, (UNKNOWN,), guess)

    def _follow(
        self, walker: Walker, function: Function, defined: Setting, arguments: tuple[str, ...], setting: Setting
    ) -> str:
        seen = self._calls.setdefault(function, set())
        repeated = arguments in seen and defined.lenient and walker.launcher.steps > _THOROUGH_STEPS
        if repeated or self._active.count(function) > 1:
            return UNKNOWN
        seen.add(arguments)
        self._active.append(function)
        try:
            inner = setting.through(f"{function.name}()")._replace(lenient=defined.lenient)
            with walker.launcher.deeper():
                return walker.call(function.body, arguments, inner)
        finally:
            self._active.pop()
