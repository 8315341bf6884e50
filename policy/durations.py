"""Lengths of time as people write them."""

from __future__ import annotations

import re

from .errors import SbxError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
# The longest that a request may wait for its answer.
MAX_WAIT_SECONDS = 600


def parse_duration(text: str) -> float | None:
    """The seconds in a text such as `90s`, `15m` or `1h30m`. None for any other text."""
    compact = text.replace(" ", "").lower()
    if not re.fullmatch(r"(\d{1,9}(\.\d+)?[smhdw])+", compact):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(r"([\d.]+)(\w)", compact))


def parse_wait(text: str) -> float:
    """How long a request waits for its answer."""
    if (seconds := parse_duration(text)) is None or seconds > MAX_WAIT_SECONDS:
        raise SbxError(f'a wait cannot be "{text[:40]}"', "write a length of time of up to 10m, such as 30s or 2m")
    return seconds
