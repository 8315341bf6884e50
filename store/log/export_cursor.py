"""How far the log has been exported."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import NamedTuple

from ...policy.errors import SbxError
from .. import files, paths
from . import reader as log_reader

VERSION = 1


class Cursor(NamedTuple):
    """A collector has taken every event of this log up to `event_id`."""

    log_id: str
    event_id: int = 0


def load() -> Cursor:
    """A cursor that is missing, unreadable or of another log starts again: a repeat does less harm than a gap."""
    start = Cursor(log_reader.log_id())
    with suppress(SbxError, ValueError, TypeError, KeyError):
        stored = json.loads(files.read_text(_path()))
        # A log that was restored from a backup keeps its name, and uses its ids again.
        if stored["log_id"] == start.log_id and stored["event_id"] <= log_reader.last_event_id():
            return Cursor(start.log_id, int(stored["event_id"]))
    return start


def save(cursor: Cursor) -> None:
    files.write_atomic(_path(), json.dumps({"version": VERSION, **cursor._asdict()}))


def backlog() -> int:
    return log_reader.last_event_id() - load().event_id


def _path() -> str:
    return paths.state_path("export-cursor.json")
