"""Reading all that the dashboard shows. This runs off the screen's thread, so a slow query delays no key."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal, NamedTuple

from ...store.approvals import queue as approval_queue
from ...store.approvals.queue import Pending
from ...store.daemon import info as daemon_info
from ...store.log import reader as log_reader
from ...store.log.events import Event
from ...store.log.reader import Activity, Filter, LoggedEvent, Row
from ...store.snapshot import PolicySource, Snapshot

Page = Literal["decisions", "timeline", "approvals"]

# For each of blocked rows, allowed rows and events. The filters reach the rest.
MAX_ROWS = 150
ACTIVITY_MINUTES = 10


class Query(NamedTuple):
    """The page and the filters that the user has chosen."""

    page: Page
    where: Filter


class Entry(NamedTuple):
    """A line of any page: a counter, one event or a waiting request. `key` stays the same while the rest changes."""

    key: Hashable
    event: Event
    times: int = 1
    first_seen: float = 0.0
    transferred: tuple[int, int] = (0, 0)
    pending: Pending | None = None


class Picture(NamedTuple):
    """All that the screen shows for one query, read at one moment."""

    query: Query
    entries: list[Entry]
    activity: list[Activity]
    waiting: int
    sandboxes: list[str]
    snapshot: Snapshot
    daemon: daemon_info.DaemonInfo | None


class Feed:
    """Reads a picture for each query, and remembers how far it has searched the log."""

    def __init__(self) -> None:
        self._source = PolicySource(large_files="background")
        self._searched: tuple[Filter, str] | None = None
        self._cursor = 0
        self._event_ids: list[int] = []

    def read(self, query: Query) -> Picture:
        where, snapshot = query.where, self._source.current()
        waiting = approval_queue.waiting(snapshot, where.sandbox)
        if query.page == "approvals":
            entries = [_of_pending(pending) for pending in waiting if _passes(pending, where)]
        elif query.page == "timeline":
            entries = list(map(_of_event, self._timeline(where)))
        else:
            sections = [
                where._replace(allowed=allowed) for allowed in (False, True) if where.allowed in (None, allowed)
            ]
            entries = [_of_counter(row) for section in sections for row in log_reader.counters(section, MAX_ROWS)]
        activity = log_reader.activity(ACTIVITY_MINUTES * 60, where.sandbox)
        names = sorted({*log_reader.sandbox_names(), *snapshot.sandboxes})
        return Picture(query, entries, activity, len(waiting), names, snapshot, daemon_info.read())

    def _timeline(self, where: Filter) -> list[LoggedEvent]:
        """A filter is run over the whole log once, and after that only over what is new."""
        if self._searched != (search := (where, log_reader.log_id())):
            self._searched, self._cursor, self._event_ids = search, 0, []
        newest = log_reader.last_event_id()
        # The known events are read again because their byte counts grow.
        found = log_reader.events_with_ids(self._event_ids) + log_reader.latest_events(where, MAX_ROWS, self._cursor)
        found = sorted(found, key=lambda logged: (logged.event.time, logged.id), reverse=True)
        self._cursor = max([newest, *(logged.id for logged in found)])
        self._event_ids = [logged.id for logged in found[:MAX_ROWS]]
        return found[:MAX_ROWS]


def _passes(pending: Pending, where: Filter) -> bool:
    return where.type in (None, pending.type) and (where.text or "").lower() in pending.resource.lower()


def _of_counter(row: Row) -> Entry:
    shared = {name: value for name, value in row._asdict().items() if name in Event._fields}
    key = (row.sandbox, row.type, row.host, row.channel, row.verdict, row.rule, row.rule_id, row.reason)
    return Entry(key, Event(time=row.last_seen, **shared), row.times, row.first_seen)


def _of_event(logged: LoggedEvent) -> Entry:
    return Entry(logged.id, logged.event, transferred=(logged.sent, logged.received))


def _of_pending(pending: Pending) -> Entry:
    shared = {name: value for name, value in pending._asdict().items() if name in Event._fields}
    event = Event(time=pending.last_seen, verdict="ask", rule=pending.why, **shared)
    return Entry(pending.id, event, pending.times, pending.first_seen, pending=pending)
