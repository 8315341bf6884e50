"""Codex's list of trusted hooks. It skips any other hook in silence.

The list is the table `hooks.state` of its `config.toml`. A key names a handler by its file, event and position, and the
value holds a hash of that handler. The tests check both against the real Codex.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...policy.errors import SbxError
from . import settings_files

# The place of an entry in its event's list, and that of a handler in the entry.
Position = tuple[int, int]
# An entry, and one of its handlers.
Handler = tuple[Mapping[str, Any], Mapping[str, Any]]

_DEFAULT_TIMEOUT = 600


class TrustFile(NamedTuple):
    """The file that holds the list."""

    path: str
    text: str


class Event(NamedTuple):
    """One event's list of hooks, in the file at `path`."""

    path: str
    name: str

    @property
    def label(self) -> str:
        return re.sub("(?<!^)(?=[A-Z])", "_", self.name).lower()

    def keys(self, position: Position) -> list[str]:
        """Codex resolves the links to a folder that `CODEX_HOME` names, but not those to its usual folder."""
        folder, file = os.path.split(self.path)
        paths = dict.fromkeys((self.path, os.path.join(os.path.realpath(folder), file)))
        return [f"{path}:{self.label}:{position[0]}:{position[1]}" for path in paths]

    def hash_of(self, entry: Mapping[str, Any], handler: Mapping[str, Any]) -> str:
        known = {
            key: handler[key] for key in ("type", "command", "timeout", "async", "statusMessage") if key in handler
        }
        identity = {"event_name": self.label, "hooks": [{"timeout": _DEFAULT_TIMEOUT, "async": False, **known}]}
        if entry.get("matcher") is not None:
            identity["matcher"] = entry["matcher"]
        text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        return f"sha256:{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()}"


def is_trusted(file: TrustFile, event: Event, position: Position, handler: Handler) -> bool:
    states = _states(file)
    found = [states[key] for key in event.keys(position) if isinstance(states.get(key), dict)]
    wanted = event.hash_of(*handler)
    return bool(found) and all(one.get("trusted_hash") == wanted and one.get("enabled", True) for one in found)


def edit(
    file: TrustFile,
    event: Event,
    *,
    dropped: Iterable[Position],
    moved: Mapping[Position, Position],
    trusted: Mapping[Position, Handler],
) -> str:
    """The file's text once some handlers are gone, others have moved, and those in `trusted` are trusted."""
    before = _states(file)
    stale = {key for position in (*dropped, *moved) for key in event.keys(position)}
    after = {key: state for key, state in before.items() if key not in stale}
    for old, new in moved.items():
        pairs = zip(event.keys(old), event.keys(new), strict=True)
        after |= {new_key: before[old_key] for old_key, new_key in pairs if old_key in before}
    for position, handler in trusted.items():
        after |= {key: {"trusted_hash": event.hash_of(*handler)} for key in event.keys(position)}
    if after == before:
        return file.text
    if not file.text:
        # This is every start of a sandbox with a fresh home, which loading tomlkit would slow.
        return "".join(
            f'[hooks.state.{_quoted(key)}]\ntrusted_hash = "{one["trusted_hash"]}"\n' for key, one in after.items()
        )
    import tomlkit

    document: Any = tomlkit.parse(file.text)
    states = document.setdefault("hooks", tomlkit.table(True)).setdefault("state", tomlkit.table(True))
    for key in before.keys() - after.keys():
        del states[key]
    states.update({key: state for key, state in after.items() if before.get(key) != state})
    return tomlkit.dumps(document)


def _quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)


def _states(file: TrustFile) -> dict[str, Any]:
    hooks = settings_files.parse(file.text, file.path).get("hooks", {})
    states = hooks.get("state", {}) if isinstance(hooks, dict) else None
    if not isinstance(states, dict):
        raise SbxError(f'{file.path} does not have the usual form of "hooks"', "correct it; it was left as it is")
    return states
