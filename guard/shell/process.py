"""The state of one shell process, and the interface through which a command in it starts another.

Shell is recursive: a wrapper starts a shell, whose text calls a wrapper. So that the modules for builtins, wrappers and
syntax need not import the analyser that calls them, they know it only as a `CommandFollower`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from .argv import Argv
from .call import Call, CallContext
from .disk import Disk
from .environment import LOST_TRACK
from .scope import ANYTHING, Changes, Scope
from .syntax import Function


class CommandFollower(Protocol):
    """What the parts of the analysis may ask of `analyser.Analyser`, where each method is described."""

    steps: int
    notable_calls: int

    def tick(self, steps: int = 1) -> None: ...
    def as_far_as_possible(self, shell: ShellProcess) -> AbstractContextManager[None]: ...
    def download_marker(self, url: str) -> str: ...
    def run_download(self, shell: ShellProcess, code: str, context: CallContext) -> None: ...
    def report(self, shell: ShellProcess, argv: Argv, context: CallContext) -> Call: ...
    def run(self, shell: ShellProcess, argv: Argv, context: CallContext) -> str: ...
    def start(self, shell: ShellProcess, argv: Argv, context: CallContext) -> str: ...
    def spawn(self, shell: ShellProcess, text: str, arguments: Argv, context: CallContext) -> str: ...
    def follow_variable(self, shell: ShellProcess, name: str, context: CallContext) -> None: ...
    def define_function(self, function: Function, context: CallContext) -> None: ...
    def set_trap(self, shell: ShellProcess, text: str, context: CallContext) -> None: ...


class ShellProcess:
    """One simulated shell process: its variables, the files that it sees, and where its control flow stands."""

    def __init__(self, analyser: CommandFollower, scope: Scope, disk: Disk) -> None:
        self.analyser, self.scope, self.disk = analyser, scope, disk
        # Whether the last command succeeded; None if that is not known.
        self.status: bool | None = None
        # The `break`, `continue`, `return` or `exit` that is certainly under way, and whether one may have been taken.
        self.leaving = ""
        self.may_leave = False
        # How many of the enclosing branches might not be taken.
        self.uncertain = 0
        # How many times the enclosing loops repeat the present command.
        self.repeats = 1
        self.aliases: dict[str, str] = {}
        # For each function call under way, the values that its local variables hide.
        self.locals: list[Changes] = []

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """A block for commands that might not run at all."""
        self.uncertain += 1
        yield
        self.uncertain -= 1
        self.may_leave |= self.leaving not in ("", "exit")
        self.status, self.leaving = None, ""

    def write(self, name: str, content: str, *, append: bool = False) -> None:
        """Note a write to a file. If it might not happen, the old content is kept too, so that both are judged."""
        paths = self.scope.paths(name)
        for path in paths:
            self.disk.write(path, content, keep=append or self.uncertain > 0 or len(paths) > 1)

    def lose_track(self) -> None:
        """Note that unseen code may have changed the environment, and with it the account or cluster in use."""
        self.scope.set(LOST_TRACK, ANYTHING, export=True)
