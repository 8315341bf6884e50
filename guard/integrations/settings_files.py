"""Agents' settings files, which are JSON, JSON with comments, TOML or YAML."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from ...policy.errors import SbxError
from ...store.toml_reader import read_toml

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?\*/)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
_KEY = re.compile(rf"[\s,{{]*({_STRING})\s*:\s*")
_MAX_YAML_VALUES = 100_000


def parse(text: str, path: str, *, comments: bool = True, trailing_commas: bool = False) -> dict[str, Any]:
    """The settings in a file, read by its name's ending. An empty file has none."""
    if path.endswith(".toml"):
        return dict(read_toml(text, path).values)
    try:
        if path.endswith(".yml"):
            values = _parse_yaml(text)
        else:
            text = _blank(_COMMENT, text) if comments else text
            text = _blank(_TRAILING_COMMA, text) if trailing_commas else text
            values = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        if comments:
            raise SbxError(f"{path} is not valid JSON: {error}", "correct it; it was left as it is") from None
        remedy = "correct it or remove its comments; it was left as it is"
        raise SbxError(f"{path} is not plain JSON: {error}", remedy) from None
    except (ValueError, RecursionError):
        raise SbxError(f"{path} cannot be read as settings", "correct it; it was left as it is") from None
    if not isinstance(values, dict):
        raise SbxError(f"{path} does not have the usual form of settings", "correct it; it was left as it is")
    return values


def render(settings: dict[str, Any], path: str) -> str:
    if path.endswith(".toml"):
        import tomlkit

        return tomlkit.dumps(settings)
    # JSON is YAML too.
    return json.dumps(settings, indent=2, ensure_ascii=False) + "\n"


def value_at(settings: Any, keys: Sequence[str]) -> Any:
    """None if there is no such setting."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def edit_json(text: str, settings: dict[str, Any]) -> str:
    """The text, changed to hold `settings`, which has every top-level key that the text has. No comment is lost."""
    plain = _blank(_COMMENT, text)
    if plain == text or not plain.strip():
        return (text if plain != text else "") + render(settings, ".json")
    found, position = {}, 0
    while key := _KEY.match(plain, position):
        value, position = json.JSONDecoder().raw_decode(plain, key.end())
        found[json.loads(key[1])] = (value, key.end(), position)
    position = position or plain.index("{") + 1
    if added := [f"\n  {json.dumps(name)}: {_indented(settings[name])}" for name in settings if name not in found]:
        text = text[:position] + ("," if found else "") + ",".join(added) + text[position:]
    for name, (value, start, end) in sorted(found.items(), key=lambda item: -item[1][1]):
        if value != settings[name]:
            # The comments within a value that is replaced move to its front.
            kept = "".join(f"{comment}\n  " for comment in _COMMENT.findall(text[start:end]) if comment)
            text = text[:start] + kept + _indented(settings[name]) + text[end:]
    return text


def _indented(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\n  ")


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Put spaces in place of what the pattern's group matches, so that every position stays as it was."""
    return pattern.sub(lambda found: re.sub(".", " ", found[1]) if found[1] else found[0], text)


def _parse_yaml(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        values = YAML(typ="safe", pure=True).load(text)
    except YAMLError:
        raise ValueError from None
    # Aliases can make a small file stand for an endless one.
    pieces = []
    for piece in json.JSONEncoder(default=str, skipkeys=True).iterencode(values or {}):
        pieces.append(piece)
        if len(pieces) > _MAX_YAML_VALUES:
            raise ValueError
    return json.loads("".join(pieces))
