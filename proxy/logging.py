"""The daemon's own messages, which go through structlog to stderr. Decisions go to the decision log instead."""

from __future__ import annotations

import logging
import os
import sys
import threading
from typing import Any

import structlog

from ..egress.errors import log_internal_error
from ..policy.text import printable

_FIRST_KEYS = ["timestamp", "level", "event"]


def set_up(*, verbose: bool = False) -> None:
    """Write lines for people on a terminal, else logfmt. Libraries' own messages may quote secrets, so they are off."""
    logging.getLogger().addHandler(logging.NullHandler())
    processors: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), _printable]
    if sys.stderr.isatty():
        colors = not os.environ.get("NO_COLOR")
        processors += [_frames_on_own_lines, structlog.dev.ConsoleRenderer(colors=colors, repr_native_str=True)]
    else:
        processors += [_frames_on_one_line, structlog.processors.LogfmtRenderer(key_order=_FIRST_KEYS)]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG if verbose else logging.INFO),
        logger_factory=lambda *_: _STDERR,
        cache_logger_on_first_use=True,
    )
    # Python's own hooks would print the error's message.
    threading.excepthook = sys.unraisablehook = _report_uncaught


def _report_uncaught(uncaught: Any) -> None:
    if isinstance(uncaught.exc_value, Exception):
        log_internal_error(uncaught.exc_value)


def _printable(_logger: object, _method: str, entry: Any) -> Any:
    return {key: printable(value) if isinstance(value, str) else value for key, value in entry.items()}


def _frames_on_own_lines(_logger: object, _method: str, entry: Any) -> Any:
    if "frames" in entry:
        entry["stack"] = "\n".join(f"  {printable(frame)}" for frame in entry.pop("frames"))
    return entry


def _frames_on_one_line(_logger: object, _method: str, entry: Any) -> Any:
    if "frames" in entry:
        entry["frames"] = " | ".join(map(printable, entry["frames"]))
    return entry


class _Stderr:
    """The writer of messages. A full disk or a closed terminal must not stop decisions, so a failure is counted."""

    def __init__(self) -> None:
        self.lost = 0

    def msg(self, line: str) -> None:
        try:
            print(line, file=sys.stderr, flush=True)
        except OSError:
            self.lost += 1

    debug = info = warning = error = critical = msg


_STDERR = _Stderr()


def lost_messages() -> int:
    """How many messages could not be written, for `sbx daemon status`."""
    return _STDERR.lost
