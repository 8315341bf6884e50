"""What the analysis reports: a program that could be started, and where it would run."""

from typing import NamedTuple, Self

from .disk import Disk
from .scope import Scope
from .values import program_name


class CallContext(NamedTuple):
    """Where and how a command runs. Wrappers and scripts pass a changed copy to the commands that they start."""

    # What is piped or redirected into the command, if anything.
    stdin: str | None = None
    # The wrappers and scripts on the way to it, outermost first.
    via: tuple[str, ...] = ()
    # It runs on another machine or in a container, whose files cannot be read.
    remote: bool = False
    # It comes from an installed script. Those often run commands that cannot be known, so that is not refused.
    lenient: bool = False
    # It may not be a command at all, so only a certain match of a rule counts.
    guess: bool = False
    # The target or script that leads to it, such as `the target "clean" of Makefile`. What cannot be worked out in a
    # task is left to the shims, so here too only a certain match counts.
    task: str = ""

    def through(self, name: str) -> Self:
        return self._replace(via=(*self.via, name))


class Call:
    """A program that could be started. `scope` and `disk` describe that moment only while the call is being reported.

    A redirection that writes a file is reported too, as a call of the program `>`.
    """

    def __init__(
        self, argv: tuple[str, ...], context: CallContext, scope: Scope, disk: Disk, is_candidate: bool = False
    ) -> None:
        # True for the `terraform destroy` that is tried in place of `$TOOL destroy`.
        self.is_candidate = is_candidate
        self.argv, self.context, self.scope, self.disk = argv, context, scope, disk
        self.program = program_name(argv[0])

    def paths(self, name: str) -> list[str]:
        """The absolute paths that a file name may stand for."""
        return self.scope.paths(name)

    def read(self, name: str) -> str:
        """The content of a file, where `-` is the standard input."""
        if name in ("-", "/dev/stdin", "/dev/fd/0"):
            return self.context.stdin or ""
        return self.disk.read(self.paths(name))
