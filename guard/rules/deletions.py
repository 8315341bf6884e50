"""Findings about deletions by programs that have no pack, and by those that mirror a folder.

Every call comes through here, so each finding has a quick test, and its code and data are loaded only if that holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...policy.commands import fits
from ...store.policies.packs import pack_names, shipped_table
from ..shell.call import Call
from .verbs import has_verb

# The packs whose rules go by one of these findings, for programs that the index does not name.
DELETION_PACKS = {"destructive-verb": "other-programs", "api-delete": "http", "mirror-loss": "mirrors"}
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
    elif has_catch_all(call.program) and not call.context.guess and has_verb(call):
        from .destructive_verbs import destructive_verb

        found["destructive-verb"] = destructive_verb(call)
    return {name: text for name, text in found.items() if text}
