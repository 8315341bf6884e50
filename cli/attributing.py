"""Which commands have their changes logged under their own name."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any

import click

from .output import note

# A command whose words begin with one of these, or end in `ls` or `inspect`, changes nothing that decisions depend on.
_READING = (
    *("checkpoint", "completion", "diff", "doctor", "env", "ports", "stop", "transparent", "undo"),
    *("daemon script", "daemon status", "daemon stop", "org keygen", "org publish", "org status"),
    *("policy check", "policy export", "policy log", "policy test"),
)
# These may run for days, and would claim all that others do meanwhile. Each marks its own changes with `attributed`.
_LASTING = ("daemon start", "dashboard", "exec", "run")


def attributed(words: str, warn: Callable[[str], None] | None = None) -> AbstractContextManager[None]:
    """A block whose changes are logged as made by `sbx WORDS`. Arguments are left out, as one may be a secret."""
    from ..proxy.changes import journal

    return journal.made_by(f"sbx {words}", warn or partial(note, label="warning"))


def attributing(command: click.Command, words: str) -> click.Command:
    """Have a command's changes logged. This holds for every command that is not named above, and so for a new one."""
    is_exempt = any(f"{words} ".startswith(f"{one} ") for one in (*_READING, *_LASTING))
    run = command.callback
    if is_exempt or words.split()[-1] in ("ls", "inspect") or run is None or hasattr(run, "is_attributed"):
        return command

    @wraps(run)
    def run_attributed(*arguments: Any, **options: Any) -> Any:
        with attributed(words):
            return run(*arguments, **options)

    vars(run_attributed)["is_attributed"] = True
    command.callback = run_attributed
    return command
