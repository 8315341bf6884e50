"""Findings about deletions by programs that have no pack, and by those that mirror a folder.

Every call comes through here, so each finding has a quick test, and its code and data are loaded only if that holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from ...policy.commands import fits
from ...store.policies.packs import pack_names, shipped_table
from ..shell.call import Call

# The packs whose rules go by one of these findings, for programs that the index does not name.
DELETION_PACKS = {"destructive-verb": "other-programs", "api-delete": "http", "mirror-loss": "mirrors"}
# A subcommand is looked for among this many arguments.
MAX_ARGUMENTS = 24
HTTP_CLIENTS = ("curl", "wget", "http", "https", "xh", "xhs", "curlie")
# Each program that can mirror a folder, with the words of which a call that does so has one.
MIRRORS = {
    "rsync": "--del*",
    "aws": "sync",
    "gsutil": "rsync",
    "gcloud": "rsync",
    "rclone": "sync",
    "s3cmd": "sync",
    "s5cmd": "sync",
    "azcopy": "sync",
    "b2": "sync",
    "mc": "mirror",
    "mcli": "mirror",
}
# These can list everything that they can delete.
_SELF_FEEDING = ("git", "redis-cli", "valkey-cli", "keydb-cli")
_SEPARATORS = str.maketrans("-_:.=", "     ")


@cache
def verbs(kind: str) -> tuple[str, ...]:
    """A list of verbs from `commands/index.toml`."""
    return tuple(shipped_table("commands/index").values["verbs"][kind].split())


@cache
def all_verbs() -> tuple[str, ...]:
    return tuple(verb for kind in shipped_table("commands/index").values["verbs"] for verb in verbs(kind))


def has_catch_all(program: str) -> bool:
    return program not in pack_names() or program in shipped_table("commands/index").values["partly_covered"].split()


def deletions(call: Call, folder: str, earlier: Iterable[Sequence[str]]) -> dict[str, str]:
    """The findings about a call, each with a sentence. `earlier` are the calls that the text makes before it."""
    found = {}
    if call.program in ("s5cmd", "s3cmd") and any(fits("s3://*", word) and word.endswith("/*") for word in call.argv):
        found["every-object"] = "the address ends in a wildcard"
    if call.program in _SELF_FEEDING and "xargs" in call.context.via[-1:]:
        from .bulk_deletes import bulk_delete

        found["bulk-delete"] = bulk_delete(call, list(earlier))
    elif call.program in MIRRORS and any(fits(MIRRORS[call.program], word) for word in call.argv):
        from .mirrors import mirror_loss

        found["mirror-loss"] = mirror_loss(call, folder, list(map(tuple, earlier)))
    elif call.program in HTTP_CLIENTS:
        text = " ".join((*call.argv, call.context.stdin or "")).lower()
        if any(word in text for word in ("delete", "mutation", "drop", "truncate")):
            from .api_deletes import api_delete

            found["api-delete"] = api_delete(call)
    elif has_catch_all(call.program) and not call.context.guess and _has_verb(call):
        from .destructive_verbs import destructive_verb

        found["destructive-verb"] = destructive_verb(call)
    return {name: text for name, text in found.items() if text}


def is_named_for_deleting(program: str) -> bool:
    """Whether a program's own name may be the verb, as in `ldapdelete` or `dropuser`."""
    return program.startswith(verbs("destroying")) or program.endswith(verbs("destroying"))


def _has_verb(call: Call) -> bool:
    arguments = call.argv[1 : MAX_ARGUMENTS + 1]
    plain = (word for word in arguments if " " not in word and "/" not in word)
    parts = " ".join(plain).lower().translate(_SEPARATORS).split()
    texts = " ".join([*(word for word in arguments if " " in word), call.context.stdin or ""]).lower()
    return (
        any(part in all_verbs() or part.startswith(verbs("destroying")) for part in parts)
        or any(verb in texts for verb in ("drop ", "truncate ", "delete "))
        or is_named_for_deleting(call.program)
    )
