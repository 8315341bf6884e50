"""Whether a command writes, for read-only rules. Each API family that has `writers` has a module of its name here.

A module has one function, `writes(call, arguments)`. It is asked only about calls of the family's writers that do not
ask for help, and it answers:

- False for what is known to be a read, such as a dry run or a subcommand that stays on this machine;
- True for a known write, or a read that hands out credentials or a shell;
- None for anything else. That counts as a write, except in a text that may not be a command at all:
  `brew install kubectl helm` does not run `kubectl helm`.
"""

from __future__ import annotations

from importlib import import_module

from ...shell.call import Call
from ..findings import TERRAFORMS
from ..grammar import Arguments
from ..matching import MAYBE, NO, YES


def level_of_writing(family: str, call: Call, arguments: Arguments) -> int:
    """Whether a call writes to a family's API: NO, MAYBE or YES."""
    if call.program in TERRAFORMS:
        from . import terraform

        answer = terraform.writes_to(family, call, arguments)
    else:
        answer = import_module(f"{__name__}.{family}").writes(call, arguments)
    return MAYBE if answer is None else YES if answer else NO
