"""What the analysis reports: a program that could be started, and where it would run."""

from __future__ import annotations

from typing import NamedTuple

from .disk import Disk
from .scope import Scope
from .values import program_name


class CallContext(NamedTuple):
    """Where a command runs.

    `via` lists the wrappers and scripts on the way to it. `remote` is another machine or a container, whose files
    cannot be read. `lenient` code is not the agent's own text: it may run what cannot be known, as installed scripts
    often do. `guess` marks a reading that may be wrong, such as an unlisted program taken for a wrapper.
    """

    stdin: str | None = None
    via: tuple[str, ...] = ()
    remote: bool = False
    lenient: bool = False
    guess: bool = False

    def through(self, name: str) -> CallContext:
        return self._replace(via=(*self.via, name))


class Call:
    """A program that could be started. `scope` and `disk` describe that moment only while the call is being reported.

    A redirection that writes a file is reported too, as a call of the program `>`.
    """

    def __init__(
        self, argv: tuple[str, ...], context: CallContext, scope: Scope, disk: Disk, is_candidate: bool = False
    ) -> None:
        # Whether the program is only one that an unknown name might stand for.
        self.is_candidate = is_candidate
        self.argv, self.context, self.scope, self.disk = argv, context, scope, disk
        self.program = program_name(argv[0])

    def paths(self, name: str) -> list[str]:
        """The absolute paths that a file name may stand for."""
        return self.scope.paths(name)

    def read(self, name: str) -> str:
        if name in ("-", "/dev/stdin", "/dev/fd/0"):
            return self.context.stdin or ""
        return self.disk.read(self.paths(name))
