"""Reading a request's body as JSON, in the one way that any origin would."""

from __future__ import annotations

import json
from typing import Any

from .request import ApiRequest


def json_body(request: ApiRequest) -> Any:
    """Raises `ValueError` for a body that is cut short, compressed or not JSON."""
    if not request.complete or request.values("content-encoding"):
        raise ValueError("its body is too long, or is compressed")
    return loads(request.body)


def loads(text: bytes | str) -> Any:
    """Origins differ in which of two members of one name they take, so an object with such a pair is refused."""
    try:
        return json.loads(text if isinstance(text, str) else text.decode(), object_pairs_hook=_unique)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise ValueError("its body is not valid JSON") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("its body names a member twice")
    return members
