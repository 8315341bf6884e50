"""Which calls of gcloud, gsutil and bq write."""

from __future__ import annotations

import re

from ....policy.commands import fits
from ...shell.call import Call
from ...shell.values import is_exact, is_known
from ..grammar import Arguments

_LOCAL_GROUPS = "components|config|help|info|topic|version|cheat-sheet|init"
_READING_VERBS = (
    "describe|describe-*|list|list-*|get|get-*|ls|cat|du|read|tail|search|search-*|show|lookup|wait|stream-logs|hash"
)
_CREDENTIALS = "get-credentials|get-key-string|get-auth-string|config-helper"
_OTHER_READS = {"gsutil": "ls|cat|du|stat|hash|help|version", "bq": "ls|show|head|help|version"}


def writes(call: Call, arguments: Arguments) -> bool | None:
    words = [word for word in arguments.words if word not in ("alpha", "beta")]
    if not words:
        return False
    verb = words[-1] if call.program == "gcloud" else words[0]
    if not is_exact(verb + words[0]) or any(fits(_CREDENTIALS, word) for word in words):
        return None
    if verb in ("cp", "rsync") and call.program != "bq":
        return _copies_upwards(call, verb)
    if call.program != "gcloud":
        is_trial = call.program == "bq" and "--dry_run" in arguments.options
        return False if is_trial or fits(_OTHER_READS[call.program], verb) else None
    if words[0] == "auth":
        return verb.startswith("print-")
    return False if fits(_LOCAL_GROUPS, words[0]) or fits(_READING_VERBS, verb) else None


def _copies_upwards(call: Call, verb: str) -> bool | None:
    """A download has a bucket's URL first, and no other. gcloud's grammar keeps no operands, so they are read here."""
    operands = [word for word in call.argv[call.argv.index(verb) + 1 :] if word == "-" or not word.startswith("-")]
    if len(operands) < 2 or not all(is_known(word[: len("gs://")]) or word[0] in "./" for word in operands[1:]):
        return None
    is_remote = [bool(re.match(r"\w+://", word)) for word in operands]
    return not is_remote[0] or is_remote[-1]
