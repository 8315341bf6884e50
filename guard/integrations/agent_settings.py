"""Putting the hook into an agent's settings, and taking it out, with the rest of the file kept."""

from __future__ import annotations

import json
import os
import re
import shlex
from typing import Any

from ...policy.errors import SbxError
from ...store import files
from .agents import Agent, all_agents, fill_in
from .hooks import TIMEOUT_SECONDS
from .locations import launch_words

# Our hook's command, as `safebox setup` writes it or as a user does by hand.
_OUR_COMMAND = re.compile(r"(safebox|guard/start\.py.*)'? hook \w")


def settings_path(agent: Agent) -> str:
    return os.path.join(os.path.expanduser("~"), agent.hook.settings_file)


def has_hook(agent: Agent) -> bool:
    """Whether the agent's settings in the home folder run the hook. Settings that do not load count as without it."""
    try:
        entries = _entries(_load(agent), agent)
    except SbxError:
        return False
    return _without_ours(entries, _command_keys(agent.hook.entry)) != entries


def installed_hooks() -> list[str]:
    """The names of the agents that have the hook."""
    return [agent.name for agent in all_agents() if has_hook(agent)]


def set_hook(agent: Agent, *, present: bool = True) -> bool:
    """Add the hook or remove it, and say whether the file had to change."""
    settings, path = _load(agent), settings_path(agent)
    entries = _entries(settings, agent)
    others = _without_ours(entries, _command_keys(agent.hook.entry))
    ours = [_entry(agent)] if present else []
    if all(entry in entries for entry in ours) and [entry for entry in entries if entry not in ours] == others:
        return False
    entries[:] = others + ours
    for key, value in agent.hook.settings_defaults.items():
        settings.setdefault(key, value)
    mode = os.stat(path).st_mode & 0o777 if os.path.exists(path) else 0o600
    files.write_atomic(path, json.dumps(settings, indent=2, ensure_ascii=False) + "\n", mode)
    return True


def _entry(agent: Agent) -> Any:
    # If the guard cannot even start, status 2 is what makes an agent refuse.
    command = f"{shlex.join(launch_words())} hook {agent.name} || exit 2"
    blanks = {"command": command, "seconds": TIMEOUT_SECONDS, "milliseconds": TIMEOUT_SECONDS * 1000}
    return fill_in(agent.hook.entry, blanks)


def _load(agent: Agent) -> Any:
    path = settings_path(agent)
    try:
        return json.loads((files.read_text(path) if os.path.exists(path) else "").strip() or "{}")
    except ValueError as error:
        raise SbxError(
            f"{path} is not plain JSON: {error}", "correct it or remove its comments; it was left as it is"
        ) from None


def _entries(settings: Any, agent: Agent) -> list[Any]:
    hooks = settings.setdefault("hooks", {}) if isinstance(settings, dict) else None
    entries = hooks.setdefault(agent.hook.event, []) if isinstance(hooks, dict) else None
    if not isinstance(entries, list):
        raise SbxError(
            f'{settings_path(agent)} does not have the usual form of "hooks"', "correct it; it was left as it is"
        )
    return entries


def _command_keys(template: dict[str, Any]) -> set[str]:
    """The keys at which an entry may hold a command: the usual one, and the one that the agent's record uses."""
    handlers = template.get("hooks", [template])
    return {"command"} | {key for handler in handlers for key, value in handler.items() if value == "{command}"}


def _without_ours(entries: list[Any], command_keys: set[str]) -> list[Any]:
    """The user's own entries. An entry is one handler, or a group that lists its handlers under "hooks"."""
    kept = []
    for entry in entries:
        if not isinstance(entry, dict):
            kept.append(entry)
        elif isinstance(entry.get("hooks"), list) and entry["hooks"]:
            if handlers := _without_ours(entry["hooks"], command_keys):
                kept.append({**entry, "hooks": handlers})
        elif not any(_OUR_COMMAND.search(str(entry.get(key))) for key in command_keys):
            kept.append(entry)
    return kept
