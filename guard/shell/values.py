"""Partly known text, and the limits of the analysis.

A value is a string in which a Unicode noncharacter marks each stretch that cannot be known. Markers therefore survive
joining, splitting and being parsed again as code. One that comes in with the input only makes that input less known.
"""

from __future__ import annotations

from functools import lru_cache

UNKNOWN = "\ufdd0"
# A variable that nothing sets. It is probably empty, though the agent's own shell may have a value for it.
UNSET = "\ufdd1"
# The content of a file that is not there to read.
UNSEEN = "\ufdd2"
# The output of a program that is known to print harmless code, such as `ssh-agent`.
TRUSTED = "\ufdd3"
# What came from the network, from an address that is not known or changed on the way.
FETCHED = "\ufdd4"
# What came from a known URL, unchanged. Each URL of an analysis gets the next of these.
DOWNLOADS = "".join(map(chr, range(0xFDE0, 0xFDF0)))
MARKERS = UNKNOWN + UNSET + UNSEEN + TRUSTED + FETCHED + DOWNLOADS

# The program that rules know a download by when it is run as code. Its one argument is the URL.
RUN_DOWNLOAD = "run-download"

MAX_TEXT = 1 << 20
MAX_DEPTH = 48
MAX_WORDS = 20_000
# How many values of a variable, or expansions of a command, are told apart before they count as unknown.
MAX_EXPANSIONS = 64
# The work of one analysis, in steps. It is counted and not timed, so that a busy machine gives the same verdict.
MAX_STEPS = 250_000
# The part of that which one call of a task runner may take.
MAX_TASK_STEPS = 60_000

_SHOWN = dict.fromkeys(map(ord, MARKERS), "…")


class Unanalysable(Exception):
    """The error that refuses a text whose commands cannot be told. It quotes none of the text."""

    def __init__(self, rule: str, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.rule = rule
        self.remedy = remedy


def syntax_error(cause: str) -> Unanalysable:
    return Unanalysable("invalid_command", f"syntax error: {cause}", "correct the command")


def over_limit(what: str) -> Unanalysable:
    return Unanalysable("limit_exceeded", what, "split it into smaller commands")


def opaque(what: str) -> Unanalysable:
    """The error for code that is hidden from the analysis, as in `eval "$CMD"`."""
    return Unanalysable("unsupported_shell", what, "write the command out, or save the script and then run that file")


def is_known(text: str) -> bool:
    """Whether the text has no unknown stretch."""
    return text.isascii() or not any(marker in text for marker in MARKERS)


def is_fetched(text: str) -> bool:
    """Whether some of the text came from the network."""
    return not text.isascii() and any(marker in text for marker in FETCHED + DOWNLOADS)


def is_exact(text: str) -> bool:
    """Whether the text is known, and is no pattern that the shell would replace with file names."""
    return is_known(text) and "*" not in text and "?" not in text and "]" not in text.partition("[")[2]


def is_fully_unknown(text: str) -> bool:
    """Whether nothing at all is known of the text. The empty string is known."""
    return bool(text) and not text.strip(MARKERS)


def shown(text: str) -> str:
    """The text for a person, with `…` for each unknown stretch."""
    return text.translate(_SHOWN)


@lru_cache(maxsize=1024)
def program_name(word: str) -> str:
    """The name that rules know a program by. Case is folded, as macOS finds `Terraform` too."""
    name = word.rpartition("/")[2].rstrip("\r").lower().removesuffix(".exe")
    # Version managers install `terraform_1.9.5`, `kubectl-v1.30` and `python3.12`.
    stem = name.rstrip("0123456789.")
    return stem.removesuffix("-v").removesuffix("_v").rstrip("-_") if stem and "." in name[len(stem) :] else name
