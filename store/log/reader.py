"""Reading the decision log."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from ...policy.errors import SbxError
from .. import files, paths
from . import attribution
from . import schema as log_schema
from .events import CHANGE, Event
from .writer import SLOT_SECONDS


class Filter(NamedTuple):
    """Which rows to read. `since` is a Unix time. `text` is looked for in the host, rule and reason.

    Changes are left out unless `type` or `with_changes` asks for them. A sandbox's include those made for all.
    """

    sandbox: str | None = None
    type: str | None = None
    since: float | None = None
    text: str | None = None
    allowed: bool | None = None
    with_changes: bool = False


# What an export sends.
EVERYTHING = Filter(with_changes=True)


class Row(NamedTuple):
    """A counter: all decisions that were alike."""

    sandbox: str
    type: str
    host: str
    channel: str
    verdict: str
    rule: str
    rule_id: str
    reason: str
    policy: str
    source: str
    times: int
    first_seen: float
    last_seen: float


class LoggedEvent(NamedTuple):
    """An event as stored: with its id, the bytes that its connection has carried so far, and its `Attribution`."""

    id: int
    event: Event
    sent: int
    received: int
    user: str = ""
    serial: int | None = None


class Activity(NamedTuple):
    """The totals of one slot of time, which began at `start`."""

    start: float
    allowed: int
    blocked: int
    bytes: int


@contextmanager
def opened() -> Iterator[sqlite3.Connection]:
    """A connection to the log, whose faults are raised as errors that a person can act on."""
    path = paths.log_path()
    try:
        with closing(log_schema.connect(path)) as database:
            yield database
    except sqlite3.Error as error:
        remedy = "the next decision sets the file aside and starts a new log" if log_schema.is_damage(error) else ""
        raise SbxError(f"cannot read {path}: {error}", remedy) from None


def counters(where: Filter, limit: int = 0) -> list[Row]:
    """Counters, newest first."""
    condition, values = _condition(where, "last_seen")
    query = f"SELECT * FROM counters WHERE {condition} ORDER BY last_seen DESC LIMIT ?"
    return [Row(*row) for row in _select(query, *values, limit or -1)]


def latest_events(where: Filter, limit: int, cursor: int = 0) -> list[LoggedEvent]:
    """The last `limit` events whose id is above `cursor`, in time order."""
    condition, values = _condition(where, "time")
    found = _events(
        f"SELECT * FROM events WHERE id > ? AND {condition} ORDER BY id DESC LIMIT ?", cursor, *values, limit
    )
    return sorted(found, key=lambda logged: logged.event.time)


def events_after(cursor: int, where: Filter, limit: int = 5000) -> list[LoggedEvent]:
    """Up to `limit` events whose id is above `cursor`, in the order written. Ids are never used twice in one log."""
    condition, values = _condition(where, "time")
    query = f"SELECT * FROM events WHERE id > ? AND {condition} ORDER BY id LIMIT ?"
    return _events(query, cursor, *values, limit)


def events_with_ids(ids: Sequence[int]) -> list[LoggedEvent]:
    return _events(f"SELECT * FROM events WHERE id IN ({', '.join('?' * len(ids))})", *ids)


def sandbox_names() -> list[str]:
    """Every sandbox that the log has heard of."""
    return [row[0] for row in _select("SELECT sandbox FROM usage ORDER BY sandbox")]


def last_event_id() -> int:
    return next((row[0] or 0 for row in _select("SELECT max(id) FROM events")), 0)


def decisions_after(cursor: int) -> int:
    return next(
        (row[0] for row in _select("SELECT count(*) FROM events WHERE id > ? AND type != ?", cursor, CHANGE)), 0
    )


def log_id() -> str:
    """A random name for this log file, which tells it from the one that it replaced. Empty if there is no log yet."""
    return next((row[0] for row in _select("SELECT value FROM meta WHERE key = 'log_id'")), "")


def activity(seconds: int, sandbox: str | None = None) -> list[Activity]:
    """Totals for each slot of the last `seconds`, oldest first, with the quiet slots as zeros."""
    now = int(time.time() // SLOT_SECONDS)
    slots = range(now - seconds // SLOT_SECONDS + 1, now + 1)
    query = (
        "SELECT slot, sum(allowed), sum(blocked), sum(bytes) FROM activity "
        "WHERE slot >= ?1 AND (?2 IS NULL OR sandbox = ?2) GROUP BY slot"
    )
    sums = {slot: rest for slot, *rest in _select(query, slots.start, sandbox)}
    return [Activity(slot * SLOT_SECONDS, *sums.get(slot, (0, 0, 0))) for slot in slots]


def _events(query: str, *values: object) -> list[LoggedEvent]:
    def read(database: sqlite3.Connection) -> list[LoggedEvent]:
        rows = database.execute(query, values).fetchall()
        attributions = attribution.of_events(database, [row[0] for row in rows])
        return [
            LoggedEvent(event_id, Event(*event), sent, received, *whose)
            for (event_id, *event, sent, received), whose in zip(rows, attributions, strict=True)
        ]

    return _read(read)


def _select(query: str, *values: object) -> list[Any]:
    return _read(lambda database: database.execute(query, values).fetchall())


def _read(read: Callable[[sqlite3.Connection], list[Any]]) -> list[Any]:
    for is_last in (False, True):
        if not files.exists(paths.log_path()):
            break
        try:
            with opened() as database:
                return read(database)
        except SbxError:
            # The file may have been deleted, or set aside, in the middle of the reading.
            if is_last:
                raise
            time.sleep(0.1)
    return []


def _condition(where: Filter, time_column: str) -> tuple[str, list[object]]:
    has_changes = where.with_changes or where.type == CHANGE
    tests = {
        f"(sandbox = ? OR sandbox = '' AND type = '{CHANGE}')" if has_changes else "sandbox = ?": where.sandbox,
        "type != ?": None if has_changes else CHANGE,
        "type = ?": where.type,
        "(verdict = 'allow') = ?": where.allowed,
        f"{time_column} >= ?": where.since,
        "instr(lower(host || ' ' || rule || ' ' || reason), lower(?))": where.text,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(given) or "1", list(given.values())
