"""Putting the hook into an agent's settings, and taking it out, with the rest of the file kept."""

from __future__ import annotations

import json
import os
import re
import shlex
from contextlib import suppress
from typing import Any

from ...policy.errors import SbxError
from ...store import files
from .hooks import TIMEOUT_SECONDS
from .locations import AGENT_SETTINGS, launch_words

_EVENTS = {"gemini": "BeforeTool", "cursor": "beforeShellExecution", "copilot": "preToolUse"}


def settings_path(agent: str) -> str:
    return os.path.join(os.path.expanduser("~"), AGENT_SETTINGS[agent])


def installed_hooks() -> list[str]:
    """The agents whose settings in the home folder run the hook."""
    found = []
    for agent in AGENT_SETTINGS:
        with suppress(SbxError):
            entries = _entries(_load(agent), agent)
            found += [agent] * (_without_ours(entries) != entries)
    return found


def set_hook(agent: str, *, present: bool = True) -> bool:
    """Say whether the file had to change."""
    settings, path = _load(agent), settings_path(agent)
    entries = _entries(settings, agent)
    others = _without_ours(entries)
    ours = [_entry(agent)] if present else []
    if all(entry in entries for entry in ours) and [entry for entry in entries if entry not in ours] == others:
        return False
    entries[:] = others + ours
    if agent in ("cursor", "copilot"):
        settings.setdefault("version", 1)
    mode = os.stat(path).st_mode & 0o777 if os.path.exists(path) else 0o600
    files.write_atomic(path, json.dumps(settings, indent=2, ensure_ascii=False) + "\n", mode)
    return True


def _entry(agent: str) -> dict[str, Any]:
    # If the guard cannot even start, status 2 is what makes an agent refuse.
    command = f"{shlex.join(launch_words())} hook {agent} || exit 2"
    handler = {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}
    if agent == "cursor":
        return {"command": command, "timeout": TIMEOUT_SECONDS, "failClosed": True}
    if agent == "copilot":
        return {"type": "command", "matcher": "bash", "bash": command, "timeoutSec": TIMEOUT_SECONDS}
    if agent == "gemini":
        return {
            "matcher": "run_shell_command",
            "hooks": [{**handler, "name": "safebox", "timeout": TIMEOUT_SECONDS * 1000}],
        }
    return {"matcher": "Bash", "hooks": [{**handler, "onFailure": "block"} if agent == "claude" else handler]}


def _load(agent: str) -> Any:
    path = settings_path(agent)
    try:
        return json.loads((files.read_text(path) if os.path.exists(path) else "").strip() or "{}")
    except ValueError as error:
        raise SbxError(
            f"{path} is not plain JSON: {error}", "correct it or remove its comments; it was left as it is"
        ) from None


def _entries(settings: Any, agent: str) -> list[Any]:
    hooks = settings.setdefault("hooks", {}) if isinstance(settings, dict) else None
    entries = hooks.setdefault(_EVENTS.get(agent, "PreToolUse"), []) if isinstance(hooks, dict) else None
    if not isinstance(entries, list):
        raise SbxError(
            f'{settings_path(agent)} does not have the usual form of "hooks"', "correct it; it was left as it is"
        )
    return entries


def _without_ours(entries: list[Any]) -> list[Any]:
    kept = []
    for entry in entries:
        if isinstance(entry, dict) and isinstance(entry.get("hooks"), list) and entry["hooks"]:
            handlers = _without_ours(entry["hooks"])
            kept += [{**entry, "hooks": handlers}] if handlers else []
        elif not (
            isinstance(entry, dict)
            and re.search(r"(safebox|guard/start\.py.*)'? hook \w", str(entry.get("command", entry.get("bash"))))
        ):
            kept.append(entry)
    return kept
