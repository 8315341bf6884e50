"""The verbs by which a program that has no pack is seen to delete something."""

from __future__ import annotations

from functools import cache

from ...store.policies.packs import shipped_table
from ..shell.call import Call

# A subcommand is looked for among this many arguments.
MAX_ARGUMENTS = 24
_SEPARATORS = str.maketrans("-_:.=", "     ")


@cache
def verbs(kind: str) -> tuple[str, ...]:
    """A list of verbs from `commands/index.toml`."""
    return tuple(shipped_table("commands/index").values["verbs"][kind].split())


@cache
def all_verbs() -> tuple[str, ...]:
    return tuple(verb for kind in shipped_table("commands/index").values["verbs"] for verb in verbs(kind))


def is_named_for_deleting(program: str) -> bool:
    """Whether a program's own name may be the verb, as in `ldapdelete` or `dropuser`."""
    return program.startswith(verbs("destroying")) or program.endswith(verbs("destroying"))


def has_verb(call: Call) -> bool:
    """Whether one of the verbs stands anywhere in a call. It may yet prove to be no subcommand."""
    arguments = call.argv[1 : MAX_ARGUMENTS + 1]
    plain = (word for word in arguments if " " not in word and "/" not in word)
    parts = " ".join(plain).lower().translate(_SEPARATORS).split()
    texts = " ".join([*(word for word in arguments if " " in word), call.context.stdin or ""]).lower()
    return (
        any(part in all_verbs() or part.startswith(verbs("destroying")) for part in parts)
        or any(verb in texts for verb in ("drop ", "truncate ", "delete "))
        or is_named_for_deleting(call.program)
    )
