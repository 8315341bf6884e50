"""The variables of one shell process, with every value that each may have.

Changes go into a journal, so that leaving a branch or a subshell costs as much as it changed and no more.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from .values import MAX_EXPANSIONS, MAX_TEXT, UNKNOWN, UNSET, over_limit

# The possible expansions of a variable. Each is a tuple of elements, as any variable may be an array. An unset
# variable has one expansion, with no elements.
Value: TypeAlias = tuple[tuple[str, ...], ...]
Changes: TypeAlias = dict[str, Value]

ANYTHING: Value = ((UNKNOWN,),)
NOT_SET: Value = ((UNSET,),)
# The positional parameters are kept as an array of this name.
ARGUMENTS = "@"
# What a child process would see of the variable NAME is kept as a second variable, "export NAME".
_EXPORT = "export "


def one_of(texts: Iterable[str]) -> Value:
    return union([tuple((text,) for text in texts)])


def union(values: Iterable[Value]) -> Value:
    """A value that may be any of `values`. With too many expansions, it is unknown."""
    expansions = tuple(dict.fromkeys(expansion for value in values for expansion in value))
    return expansions if len(expansions) <= MAX_EXPANSIONS else ANYTHING


class Scope:
    """The variables of one shell process.

    `inherited` gives the value of a variable that the text has not set. To follow a branch, take a `mark`, follow it,
    and `undo` to the mark; then `join` the changes of all the branches.
    """

    def __init__(self, inherited: Callable[[str], Value], arguments: Sequence[str] = (UNKNOWN, UNKNOWN)) -> None:
        self._inherited = inherited
        self._values: Changes = {"0": ((arguments[0],),), ARGUMENTS: (tuple(arguments[1:]),), "IFS": ((" \t\n",),)}
        self._journal: list[tuple[str, Value | None]] = []
        # The variables that may refuse a new value and keep the old one.
        self.readonly: set[str] = set()
        # Those that may be arrays, which no child process gets.
        self.arrays: set[str] = set()
        # Those declared with -n, -i, -l or -u, which do not keep a value as given. Each lists what it may refer to.
        self.transformed: dict[str, list[str]] = {}
        # Those that have been expanded, and so may have decided what a function did.
        self.expanded: set[str] = set()

    def get(self, name: str) -> Value:
        return self._values.get(name) or self._inherited(name.removeprefix(_EXPORT))

    def texts(self, name: str) -> list[str]:
        return [expansion[0] if expansion else "" for expansion in self.get(name)]

    def exported(self, name: str) -> Value:
        """What a child process sees."""
        return self.get(_EXPORT + name)

    def environment(self, name: str) -> list[str]:
        """The texts that a child process may see, with an empty string for a variable that nothing sets."""
        return [expansion[0].replace(UNSET, "") if expansion else "" for expansion in self.exported(name)]

    def set(self, name: str, value: Value, *, export: bool = False) -> None:
        if any(len(element) > MAX_TEXT for expansion in value for element in expansion):
            raise over_limit(f"a value grows past {MAX_TEXT:,} characters")
        if name in self.transformed:
            value = ANYTHING
            self.forget(self.transformed[name])
            self.forget(_EXPORT + other for other in self.transformed[name] if self.exported(other) != NOT_SET)
        if name in self.readonly:
            value = union([self.get(name), value])
        self._put(name, value)
        if export or self.exported(name) != NOT_SET:
            self._put(_EXPORT + name, union([value, ((),)]) if name in self.arrays else value)

    def paths(self, name: str) -> list[str]:
        """The absolute paths that a file name may stand for, one for each folder that the shell may be in."""
        return list({os.path.normpath(os.path.join(folder, name)): 0 for folder in self.texts("PWD")})

    def change_folder(self, name: str) -> None:
        self.set("OLDPWD", self.get("PWD"))
        self.set("PWD", one_of(self.paths(name)), export=True)

    def save(self, names: Iterable[str]) -> Changes:
        """The present state of some variables, which `join([saved])` brings back."""
        return {key: self.get(key) for name in names for key in (name, _EXPORT + name)}

    def mark(self) -> int:
        return len(self._journal)

    def has_changed(self, mark: int) -> bool:
        """Whether some variable's value is not what it was at a mark."""
        before = dict(reversed(self._journal[mark:]))
        return any(
            {*self.get(name)} != {*(value or self._inherited(name.removeprefix(_EXPORT)))}
            for name, value in before.items()
        )

    def undo(self, mark: int) -> Changes:
        """Go back to a mark, and give the values that were set since."""
        changes = {name: self._values[name] for name, _ in self._journal[mark:]}
        while len(self._journal) > mark:
            name, before = self._journal.pop()
            if before is None:
                del self._values[name]
            else:
                self._values[name] = before
        return changes

    def join(self, outcomes: Sequence[Changes]) -> list[str]:
        """Go on after one of several branches, and name the variables that this changes."""
        if not any(outcomes):
            return []
        names = dict.fromkeys(name for outcome in outcomes for name in outcome)
        joined = {name: union(outcome.get(name) or self.get(name) for outcome in outcomes) for name in names}
        changed = [name for name, value in joined.items() if {*value} != {*self.get(name)}]
        for name in changed:
            self._put(name, joined[name])
        return changed

    def join_partial(self, mark: int) -> list[str]:
        """Like `join`, for commands that may have stopped anywhere: each value held since `mark` stays possible."""
        if mark == len(self._journal):
            return []
        history: dict[str, list[Value]] = {}
        for name, before in self._journal[mark:]:
            history.setdefault(name, []).append(before or self._inherited(name.removeprefix(_EXPORT)))
        final = self.undo(mark)
        return self.join([{name: union([*history[name], final[name]]) for name in final}])

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._put(name, ANYTHING)

    def _put(self, name: str, value: Value) -> None:
        self._journal.append((name, self._values.get(name)))
        self._values[name] = value
