"""The settings of Anthropic's sandbox-runtime, alone or under `sandbox` in Claude Code's.

Its `*.example.com` is every name below the domain, at any depth, and `*` is every host.
"""

from __future__ import annotations

import json
import re
from typing import Any

from ...policy.errors import SbxError
from ...policy.network.patterns import normal_form
from ...policy.text import printable
from ...store.toml_reader import FileError
from .reading import Reading, with_deep_wildcard

_LISTS = {"allow": "allowedDomains", "deny": "deniedDomains"}


def is_sandbox_runtime(text: str) -> bool:
    return re.search(r'(?i)"(allowed|denied)Domains"\s*:', text) is not None or text.lstrip().startswith("{")


def read(text: str, reading: Reading) -> None:
    try:
        settings = _mapping(json.loads(text, object_pairs_hook=_without_repeats), "the file")
        settings = _mapping(settings.get("sandbox", settings), '"sandbox"')
        network = _mapping(settings.get("network", {}), '"network"')
        _refuse_misplaced_lists(settings, network)
        for entry in _texts(network, _LISTS[reading.side]):
            is_everything = entry.strip().partition(":")[0] == "*"
            reading.add(normal_form("*" + entry.strip()) if is_everything else with_deep_wildcard(entry, reading))
        reading.for_other_side += len(_texts(network, _LISTS[reading.other_side]))
    except json.JSONDecodeError as error:
        raise FileError(reading.file, error.lineno, f"not valid JSON: {error.msg}", _json_remedy(text)) from None
    except RecursionError:
        raise FileError(reading.file, 0, "values are nested too deeply") from None
    except ValueError:
        raise FileError(reading.file, 0, "holds a number that is too long") from None
    except SbxError as error:
        raise FileError(reading.file, 0, printable(str(error)), error.remedy) from None
    others = [key for key, value in (settings | network).items() if value and key not in ("network", *_LISTS.values())]
    if others:
        reading.leave_out(f"the settings that are no hosts: {', '.join(others)}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise SbxError(f'the key "{key}" is given twice', "join the two")
        found[key] = value
    return found


def _refuse_misplaced_lists(settings: dict[str, Any], network: dict[str, Any]) -> None:
    for name in _LISTS.values():
        for key in (*settings, *(key for key in network if key != name)):
            if key.strip().lower().replace("_", "") == name.lower():
                raise SbxError(f'sandbox-runtime does not read "{key}" there', f'write "network": {{"{name}": […]}}')


def _mapping(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SbxError(f"{name} must be a JSON object")
    return value


def _texts(network: dict[str, Any], key: str) -> list[str]:
    value = network.get(key, [])
    if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
        raise SbxError(f'"{key}" must be a list of strings')
    return value


def _json_remedy(text: str) -> str:
    return "take out the comments, which JSON does not have" if re.search(r"(?m)(^|\s)(//|/\*|#)", text) else ""
