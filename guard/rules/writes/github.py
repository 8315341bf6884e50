"""Which calls of gh, and which pushes, write to GitHub."""

from __future__ import annotations

import os
import re

from ....policy.commands import fits
from ....system.file_paths import ancestors
from ...shell.call import Call
from ...shell.values import is_exact, is_known
from ..discards import git_folders
from ..grammar import Arguments

_LOCAL_OR_READING_GROUPS = (
    "alias|attestation|browse|completion|config|extension|ext|help|licenses|search|status|version"
)
_READING_VERBS = (
    "list|ls|view|status|diff|checks|checkout|co|clone|download|watch|get|check|logs|verify*|*-list|set-default"
)
_SENDS_FIELDS = ("--field", "--raw-field", "--input")


def writes(call: Call, arguments: Arguments) -> bool | None:
    if call.program == "git":
        return "--dry-run" not in arguments.options and _pushes_to_github(call, arguments)
    group, verb, inner = [*arguments.words, "", "", ""][:3]
    if not is_exact(group):
        return None
    if group == "api":
        return _api_writes(call, verb, arguments)
    if group == "auth":
        return verb == "token" or bool(arguments.last("--show-token", "-t"))
    if not verb or fits(_LOCAL_OR_READING_GROUPS, group) or group == "co":
        return False
    is_nested = fits("deploy-key|autolink|gitignore|license", verb)
    return False if fits(_READING_VERBS, inner if is_nested else verb) else None


def _api_writes(call: Call, path: str, arguments: Arguments) -> bool | None:
    fields = [value for name in _SENDS_FIELDS for value in arguments.options.get(name, ())]
    if path.strip("/") == "graphql":
        texts = [field.removeprefix("query=") for field in fields if field.startswith("query=")]
        texts = [call.read(text[1:]) if text.startswith("@") else text for text in texts]
        return any(re.search(r"\bmutation\b", text) for text in texts) or (
            False if texts and all(map(is_known, texts)) else None
        )
    return (arguments.last("--method") or ("POST" if fields else "GET")).upper() not in ("GET", "HEAD")


def _pushes_to_github(call: Call, arguments: Arguments) -> bool:
    """A remote on an Enterprise server, or one that cannot be told, is left to the wire."""
    remote = "".join(arguments.words[1:2])
    if "/" in remote or ":" in remote:
        return "github.com" in remote.lower()
    folders = (one for place in git_folders(call, arguments) if is_known(place) for one in (place, *ancestors(place)))
    config = next(filter(is_known, (call.disk.read([os.path.join(one, ".git/config")]) for one in folders)), "")
    section = config.partition(f'[remote "{remote or "origin"}"]')[2].partition("\n[")[0]
    return "github.com" in section.lower()
