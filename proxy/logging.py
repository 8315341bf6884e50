"""The daemon's own messages, which go through structlog to stderr. Decisions go to the log instead."""

from __future__ import annotations

import logging
import os
import sys
from contextlib import suppress
from typing import Any

import structlog

from ..policy.text import printable


def set_up() -> None:
    """Lines for people on a terminal, else logfmt. Libraries' own messages may quote secrets, so they are off."""
    logging.getLogger().addHandler(logging.NullHandler())
    terminal = sys.stderr.isatty()
    console = structlog.dev.ConsoleRenderer(colors=not os.environ.get("NO_COLOR"), repr_native_str=True)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            _make_printable,
            console if terminal else structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
        ],
        logger_factory=lambda *_: _Stderr(),
    )


def _make_printable(_logger: object, _method: str, entry: Any) -> Any:
    return {key: printable(value) if isinstance(value, str) else value for key, value in entry.items()}


class _Stderr:
    """A full disk or a closed terminal must not stop decisions."""

    def msg(self, line: str) -> None:
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)

    debug = info = warning = error = critical = msg
