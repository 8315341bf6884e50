"""JSON for the guard, which starts afresh for every command.

Importing `json` compiles six regular expressions that only its pure Python fallback and its error paths need, which
takes a twentieth of a hook call. So this calls the same C code directly.
"""

from __future__ import annotations

import _json
from types import SimpleNamespace
from typing import Any

_BLANKS = " \t\n\r"
_DEFAULTS: Any = SimpleNamespace(
    strict=True, object_hook=None, object_pairs_hook=None, parse_float=float, parse_int=int, parse_constant=float
)


def loads(data: bytes | str) -> Any:
    """As `json.loads`, which gets whatever is not one plain value in UTF-8, and so words the errors."""
    try:
        text = (data if isinstance(data, str) else data.decode()).strip(_BLANKS)
        value, end = _json.make_scanner(_DEFAULTS)(text, 0)
        is_whole = end == len(text)
    except Exception:
        is_whole = False
    if is_whole:
        return value
    import json

    return json.loads(data)


def dumps(value: object) -> str:
    """As `json.dumps`, which gets the values that are not text, lists or dictionaries. Keys must be text."""
    if isinstance(value, str):
        return _json.encode_basestring_ascii(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(dumps, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(key)}: {dumps(inner)}" for key, inner in value.items()) + "}"
    import json

    return json.dumps(value)
