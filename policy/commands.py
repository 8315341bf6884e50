"""Command rules."""

from __future__ import annotations

from typing import Literal, NamedTuple


class CommandRule(NamedTuple):
    id: str
    action: Literal["block", "ask", "allow"]
    command: tuple[str, ...]
    description: str = ""
    severity: str = "high"
    requires_any: tuple[str, ...] = ()
    api: tuple[str, ...] = ()
