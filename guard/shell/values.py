"""Partly known text, the calls that the analysis reports, and its limits.

A value is a string in which a Unicode noncharacter marks each stretch that cannot be known. Markers therefore survive
joining, splitting and being parsed again as code. One that comes in with the input only makes that input less known.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .disk import Disk
    from .scope import Scope

UNKNOWN = "\ufdd0"
# A variable that nothing sets. It is probably empty, though the agent's own shell may have a value for it.
UNSET = "\ufdd1"
# The content of a file that is not there to read.
UNSEEN = "\ufdd2"
# The output of a program that is known to print harmless code, such as `ssh-agent`.
TRUSTED = "\ufdd3"
# What came from the network.
FETCHED = "\ufdd4"
MARKERS = UNKNOWN + UNSET + UNSEEN + TRUSTED + FETCHED

MAX_TEXT = 1 << 20
MAX_DEPTH = 48
MAX_WORDS = 20_000
# How many values of a variable, or readings of a command, are told apart before they count as unknown.
MAX_READINGS = 64
MAX_SECONDS = 8.0

_SHOWN = dict.fromkeys(map(ord, MARKERS), "…")


class Unanalysable(Exception):
    """What the text would run cannot be told, so it is refused. The message quotes none of the text."""

    def __init__(self, rule: str, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.rule = rule
        self.remedy = remedy


def syntax_error(cause: str) -> Unanalysable:
    return Unanalysable("invalid_command", f"syntax error: {cause}", "correct the command")


def over_limit(what: str) -> Unanalysable:
    return Unanalysable("limit_exceeded", what, "split it into smaller commands")


def opaque(what: str) -> Unanalysable:
    return Unanalysable("unsupported_shell", what, "write the command out, or save the script and then run that file")


def is_known(text: str) -> bool:
    return text.isascii() or not any(marker in text for marker in MARKERS)


def is_exact(text: str) -> bool:
    """Whether the text is known, and is no pattern that the shell would replace with file names."""
    return is_known(text) and "*" not in text and "?" not in text and "]" not in text.partition("[")[2]


def is_blank(text: str) -> bool:
    """Whether nothing at all is known of the text."""
    return bool(text) and not text.strip(MARKERS)


def shown(text: str) -> str:
    return text.translate(_SHOWN)


def program_name(word: str) -> str:
    """The name that rules know a program by. Case is folded, as macOS finds `Terraform` too."""
    name = word.rpartition("/")[2].rstrip("\r").lower().removesuffix(".exe")
    # Version managers install `terraform_1.9.5`, `kubectl-v1.30` and `python3.12`.
    stem = name.rstrip("0123456789.")
    return stem.removesuffix("-v").removesuffix("_v").rstrip("-_") if stem and "." in name[len(stem) :] else name


class Setting(NamedTuple):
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

    def through(self, name: str) -> Setting:
        return self._replace(via=(*self.via, name))


class Call:
    """A program that could be started. `scope` and `disk` describe that moment only while the call is being reported.

    A redirection that writes a file is reported too, as a call of the program `>`.
    """

    def __init__(
        self, argv: tuple[str, ...], setting: Setting, scope: Scope, disk: Disk, supposed: bool = False
    ) -> None:
        # Whether the program is only one that an unknown name might stand for.
        self.supposed = supposed
        self.argv, self.setting, self.scope, self.disk = argv, setting, scope, disk
        self.program = program_name(argv[0])

    def paths(self, name: str) -> list[str]:
        """The absolute paths that a file name may stand for."""
        return self.scope.paths(name)

    def read(self, name: str) -> str:
        if name in ("-", "/dev/stdin", "/dev/fd/0"):
            return self.setting.stdin or ""
        return self.disk.read(self.paths(name))
