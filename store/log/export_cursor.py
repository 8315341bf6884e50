"""How far the log has been exported."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import paths
from ..state_files import MalformedError, StateFormat, field
from . import reader as log_reader

VERSION = 1
_FORMAT = StateFormat("export cursor", VERSION)


class Cursor(NamedTuple):
    """A place in the log: the collector has taken every event of the log `log_id`, up to `event_id`."""

    log_id: str
    event_id: int = 0


def load() -> Cursor:
    """A cursor that is missing, malformed or of another log starts again: a repeat does less harm than a gap."""
    start = Cursor(log_reader.log_id())
    try:
        stored = _FORMAT.load_if_present(_path(), _to_cursor)
    except MalformedError:
        return start
    # A log that was restored from a backup keeps its name, and uses its ids again.
    if stored and stored.log_id == start.log_id and stored.event_id <= log_reader.last_event_id():
        return stored
    return start


def _to_cursor(stored: dict[str, Any]) -> Cursor:
    return Cursor(field(stored, "log_id", str), field(stored, "event_id", int))


def save(cursor: Cursor) -> None:
    _FORMAT.save(_path(), cursor._asdict())


def backlog() -> int:
    """The decisions that wait for the export. Changes go with them, but are not counted."""
    return log_reader.decisions_after(load().event_id)


def _path() -> str:
    return paths.state_path("export-cursor.json")
