"""An agent's settings in a sandbox: its own from earlier runs, then the user's, then those that sbx sets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from ...guard.integrations import settings_files
from ...policy.errors import SbxError
from ...store import files
from .record import SettingsFile
from .scrub import scrub_settings

Settings = dict[str, Any]


def users_settings(file: SettingsFile, path: str, project: str, left_out: list[str]) -> Settings:
    """The part of the user's file that comes along."""
    settings = settings_files.parse(files.read_text(path), path, trailing_commas=file.allows_trailing_commas)
    if file.copy is not None:
        whole, settings = settings, {}
        for keys in (fill(dotted.split("."), {"project": project}) for dotted in file.copy):
            if (value := settings_files.value_at(whole, keys)) is not None:
                for key in reversed(keys):
                    value = {key: value}
                merge(settings, value)
    for dotted in file.leave_out:
        delete(settings, dotted)
    try:
        return scrub_settings(settings, left_out)
    except RecursionError:
        raise SbxError(f"{path} is nested too deeply") from None


def own_settings(text: str, path: str) -> Settings:
    """What an earlier run left. A file that no longer loads is begun again, as the agent could not use it either."""
    try:
        return settings_files.parse(text, path, trailing_commas=True)
    except SbxError:
        return {}


def follow_user(settings: Settings, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Make the changes that the user made to their file since `before`. A choice made inside lasts until then."""
    for key, old in before.items():
        if key not in now:
            settings.pop(key, None)
        elif isinstance(old, dict) and isinstance(now[key], dict) and isinstance(settings.get(key), dict):
            follow_user(settings[key], old, now[key])
    for key, value in now.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            if not isinstance(before.get(key), dict):
                follow_user(settings[key], {}, value)
        elif key not in settings or before.get(key) != value:
            settings[key] = deepcopy(value)


def merge(settings: Settings, more: Mapping[str, Any]) -> None:
    """Tables are merged, lists are added to, and any other value is replaced."""
    for key, value in more.items():
        present = settings.get(key)
        if isinstance(value, dict):
            settings[key] = present if isinstance(present, dict) else {}
            merge(settings[key], value)
        elif isinstance(value, list):
            present = present if isinstance(present, list) else [present] if present else []
            settings[key] = present + [one for one in value if one not in present]
        else:
            settings[key] = value


def delete(settings: Settings, dotted: str) -> None:
    *above, last = dotted.split(".")
    if isinstance(table := settings_files.value_at(settings, above), dict):
        table.pop(last, None)


def fill(template: Any, blanks: Mapping[str, str]) -> Any:
    """A copy of a JSON value with each `{NAME}` replaced, in keys too."""
    if isinstance(template, dict):
        return {fill(key, blanks): fill(value, blanks) for key, value in template.items()}
    if isinstance(template, list):
        return [fill(value, blanks) for value in template]
    return re.sub(r"\{(\w+)\}", lambda found: blanks[found[1]], template) if isinstance(template, str) else template
