"""Putting the hook into an agent's settings, and taking it out, with the rest of each file kept."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...policy.errors import SbxError
from ...store import files
from . import hook_trust, settings_files
from .agents import Agent, agents_with_hooks, fill_in
from .hooks import TIMEOUT_SECONDS
from .locations import launch_words

# Our hook's command, as `safebox setup` writes it or as a user does by hand.
_OUR_COMMAND = re.compile(r"(safebox|guard/start\.py.*)'? hook \w")


class AgentFolder(NamedTuple):
    """An agent's settings folder. `path` is where the agent sees it; `read` gives a file's text by its name there."""

    path: str
    read: Callable[[str], str]

    @classmethod
    def on_host(cls, path: str) -> AgentFolder:
        def read(name: str) -> str:
            file = os.path.join(path, name)
            return files.read_text(file) if os.path.exists(file) else ""

        return cls(path, read)

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)


class Placed(NamedTuple):
    """One handler in a settings file, with the entry that holds it, and the positions of both."""

    entry: dict[str, Any]
    handler: dict[str, Any]
    position: tuple[int, int]


def settings_path(agent: Agent) -> str:
    return os.path.join(agent.folder(), agent.hook.settings_file)


def installed_hooks() -> list[str]:
    """The names of the agents whose settings name the hook. Settings that do not load count as without it."""
    names = []
    for agent in agents_with_hooks():
        try:
            names += [agent.name] if has_hook(agent, AgentFolder.on_host(agent.folder())) else []
        except SbxError:
            continue
    return names


def has_hook(agent: Agent, folder: AgentFolder) -> bool:
    if agent.hook.plugin:
        return bool(_OUR_COMMAND.search(folder.read(agent.hook.settings_file)))
    return bool(our_handlers(agent, folder))


def our_handlers(agent: Agent, folder: AgentFolder) -> list[Placed]:
    return [placed for placed in _handlers(_entries(_load(agent, folder), agent, folder)) if _is_ours(placed, agent)]


def set_hook(agent: Agent, *, present: bool = True) -> bool:
    """Add the hook on the host or remove it, and say whether a file had to change."""
    folder = AgentFolder.on_host(agent.folder())
    changes = hook_changes(agent, folder, present=present)
    for name, text in changes.items():
        path = folder.file(name)
        if text or name != agent.hook.settings_file:
            files.write_atomic(path, text, os.stat(path).st_mode & 0o777 if os.path.exists(path) else 0o600)
        else:
            os.unlink(path)
    return bool(changes)


def hook_changes(agent: Agent, folder: AgentFolder, *, present: bool = True) -> dict[str, str]:
    """The new text of each file that must change, by its name in the folder. A plugin that must go has no text."""
    if agent.hook.plugin:
        text = agent.hook.plugin.replace("{command}", json.dumps(_command(agent))) if present else ""
        texts = {agent.hook.settings_file: text}
    else:
        texts = _settings_texts(agent, folder, present)
    return {name: text for name, text in texts.items() if text != folder.read(name)}


def _settings_texts(agent: Agent, folder: AgentFolder, present: bool) -> dict[str, str]:
    hook, settings = agent.hook, _load(agent, folder)
    entries = _entries(settings, agent, folder)
    before = list(_handlers(entries))
    others = _without_ours(entries, _command_keys(hook.entry))
    ours = [_entry(agent)] if present else []
    texts = {}
    if not all(entry in entries for entry in ours) or [entry for entry in entries if entry not in ours] != others:
        entries[:] = others + ours
        settings |= {key: value for key, value in hook.settings_defaults.items() if key not in settings}
        texts[hook.settings_file] = settings_files.edit_json(folder.read(hook.settings_file), settings)
    if hook.trust_file:
        after = list(_handlers(entries))
        # Trust goes by position, so that of the user's own hooks must move with them.
        theirs = [[one.position for one in placed if not _is_ours(one, agent)] for placed in (before, after)]
        texts[hook.trust_file] = hook_trust.edit(
            hook_trust.TrustFile(folder.file(hook.trust_file), folder.read(hook.trust_file)),
            hook_trust.Event(folder.file(hook.settings_file), hook.event),
            dropped=[one.position for one in before if _is_ours(one, agent)],
            moved=dict(zip(*theirs, strict=True)),
            trusted={one.position: (one.entry, one.handler) for one in after if _is_ours(one, agent)},
        )
    return texts


def _command(agent: Agent) -> str:
    # If the guard cannot even start, status 2 is what makes an agent refuse.
    return f"{shlex.join(launch_words())} hook {agent.name} || exit 2"


def _entry(agent: Agent) -> Any:
    blanks = {"command": _command(agent), "seconds": TIMEOUT_SECONDS, "milliseconds": TIMEOUT_SECONDS * 1000}
    return fill_in(agent.hook.entry, blanks)


def _load(agent: Agent, folder: AgentFolder) -> dict[str, Any]:
    name = agent.hook.settings_file
    return settings_files.parse(folder.read(name), folder.file(name), comments=agent.hook.allows_comments)


def _entries(settings: dict[str, Any], agent: Agent, folder: AgentFolder) -> list[Any]:
    hooks = settings.setdefault("hooks", {})
    entries = hooks.setdefault(agent.hook.event, []) if isinstance(hooks, dict) else None
    if not isinstance(entries, list):
        path = folder.file(agent.hook.settings_file)
        raise SbxError(f'{path} does not have the usual form of "hooks"', "correct it; it was left as it is")
    return entries


def _handlers(entries: list[Any]) -> Iterator[Placed]:
    for number, entry in enumerate(entries):
        if isinstance(entry, dict):
            handlers = entry["hooks"] if isinstance(entry.get("hooks"), list) else [entry]
            yield from (Placed(entry, one, (number, n)) for n, one in enumerate(handlers) if isinstance(one, dict))


def _is_ours(placed: Placed, agent: Agent) -> bool:
    return any(_OUR_COMMAND.search(str(placed.handler.get(key))) for key in _command_keys(agent.hook.entry))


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
