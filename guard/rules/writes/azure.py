"""Which calls of az and azd write."""

from __future__ import annotations

from ....policy.commands import fits
from ...shell.call import Call
from ...shell.values import is_exact
from ..grammar import Arguments

_LOCAL_GROUPS = "bicep|cache|cloud|config|configure|extension|find|help|login|logout|version"
_READING_VERBS = (
    "show|show-*|list|list-*|exists|wait|what-if|validate|query|tail|check-*|download|download-batch|get-instance-view"
)
# A command with one of these words hands out keys or a connection string.
_CREDENTIALS = (
    "keys|list-keys|list-*-keys|credential|*-credentials|*connection-string*|list-publishing-*|appsettings"
    "|get-access-token"
)


def writes(call: Call, arguments: Arguments) -> bool | None:
    if not (words := arguments.words) or fits(_LOCAL_GROUPS, words[0]) or words == ["account", "set"]:
        return False
    if not all(map(is_exact, words)):
        return None
    if words == ["rest"]:
        return (arguments.last("--method") or "get").lower() not in ("get", "head")
    gives_secret = words[:2] == ["keyvault", "secret"] and not words[-1].startswith("list")
    if gives_secret or any(fits(_CREDENTIALS, word) for word in words):
        return True
    return False if fits(_READING_VERBS, words[-1]) else None
