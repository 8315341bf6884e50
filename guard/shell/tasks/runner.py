"""What every task runner needs: its files, its environment, and a way to follow a task's shell text."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from ..argv import Argv
from ..call import Call
from ..environment import LOST_TRACK
from ..process import ShellProcess
from ..scope import NOT_SET, one_of
from ..values import UNKNOWN, UNSET, is_fully_unknown, is_known, shown


class Runner:
    """One call of a task runner, started in `folder`."""

    def __init__(self, shell: ShellProcess, call: Call, folder: str) -> None:
        self.shell, self.call, self.folder = shell, call, folder
        self.tick = shell.analyser.tick

    def read(self, path: str) -> str | None:
        """The text of a file, or None if it is missing or cannot be read."""
        text = self.call.read(path)
        self.tick(1 + len(text) // 200)
        return None if is_fully_unknown(text[:1]) else text.replace("\r\n", "\n")

    def exists(self, path: str) -> bool:
        return self.call.disk.wrote(path) or (self.call.disk.real and is_known(path) and os.path.exists(path))

    def variable(self, name: str) -> str | None:
        """The value of a variable in the runner's environment, or None if nothing sets it."""
        value = self.shell.scope.exported(name)
        if len(value) > 1:
            return UNKNOWN
        return value[0][0] if value[0] and value[0][0] != UNSET else None

    def is_environment_known(self) -> bool:
        return self.shell.scope.exported(LOST_TRACK) == NOT_SET

    def run(
        self,
        command: str | Argv,
        task: str,
        folder: str,
        variables: Mapping[str, str],
        arguments: Argv = ("sh",),
    ) -> str:
        """Follow shell text or a program, and give its output. `task` names it, as `the script "a" in FILE` does."""
        outer, analyser, scope = self.call.context, self.shell.analyser, self.shell.scope
        task = shown(task)
        # A task may call itself once, with other variables or arguments. More is taken for a loop.
        if outer.task.count(task) > 1:
            return UNKNOWN
        chain = f"{task}, from {outer.task}" if outer.task else task
        context = outer.through(self.call.program)._replace(lenient=True, task=chain)
        with analyser.as_far_as_possible(self.shell):
            self.tick(len(variables))
            for name, text in {**variables, "PWD": folder}.items():
                scope.set(name, one_of([text]), export=True)
            if isinstance(command, str):
                return analyser.spawn(self.shell, command, arguments, context)
            return analyser.start(self.shell, command, context)
        return UNKNOWN


def resolve(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name))


def upwards(folder: str) -> Iterator[str]:
    """A folder, and then each one above it."""
    yield folder
    while folder != (parent := os.path.dirname(folder)):
        yield (folder := parent)


def next_options(words: list[str], with_value: Mapping[str, int]) -> list[tuple[str, Argv]]:
    """Take one option, or one cluster of letters, off the front of `words`. `with_value` counts each one's values."""
    word = words.pop(0)
    if word.startswith("--") or word.partition("=")[0] in with_value:
        name, equals, value = word.partition("=")
        switches, attached = [], [value] if equals else []
    else:
        cut = next((n for n in range(1, len(word)) if f"-{word[n]}" in with_value), len(word) - 1)
        switches = [f"-{letter}" for letter in word[1:cut]]
        name, attached = f"-{word[cut]}", [word[cut + 1 :]] if word[cut + 1 :] else []
    count = max(with_value.get(name, 0) - len(attached), 0)
    values = (*attached, *words[:count], *[""] * (count - len(words)))
    del words[:count]
    return [*((switch, ()) for switch in switches), (name, values)]
