"""Writing the decision log. Every limit is per sandbox, so that one sandbox cannot push out another's rows."""

import fcntl
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from ...policy.errors import SbxError
from .. import files, paths
from . import attribution
from . import schema as log_schema
from .attribution import Attribution
from .events import CHANGE, Event, denied_by_default

if TYPE_CHECKING:
    import sqlite3
else:
    # The package only adds adapters for dates to this module, and the guard would load them for every command.
    import _sqlite3 as sqlite3

MAX_EVENTS = 500_000
MAX_EVENT_DAYS = 30
# For each sandbox, type and verdict. Past it, the rows seen longest ago are folded into one.
MAX_COUNTERS = 2_000
MAX_PENDING = 100
FURTHER = "<further entries>"
SLOT_SECONDS = 10
ACTIVITY_SECONDS = 24 * 3600
# Limits are applied each time a sandbox has added this many events.
_TRIM_EVERY = 200
_SMALL_WAL_BYTES = 256 << 10

_COUNT = """
INSERT INTO counters VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    count = count + excluded.count, policy = excluded.policy, source = excluded.source,
    first_seen = min(first_seen, excluded.first_seen), last_seen = max(last_seen, excluded.last_seen)
"""
_QUEUE = """
INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    count = count + excluded.count, last_seen = excluded.last_seen, method = excluded.method, path = excluded.path
"""
_ACTIVITY = """
INSERT INTO activity VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    allowed = allowed + excluded.allowed, blocked = blocked + excluded.blocked, bytes = bytes + excluded.bytes
"""


# What alike decisions have in common, in the order of the first columns of `counters`.
_counter_key = attrgetter(
    "sandbox", "type", "host", "channel", "verdict", "rule", "rule_id", "reason", "policy", "source"
)


class Transfer(NamedTuple):
    """Bytes to add to an event. A negative `event_id` counts back from the end of the batch that it is written with."""

    event_id: int
    sandbox: str
    sent: int
    received: int


class LogWriter:
    """One connection to the log. A damaged file is set aside and a new one begun."""

    def __init__(self, timeout: float = 10.0) -> None:
        self._path = paths.log_path()
        self._timeout = timeout
        self._database: sqlite3.Connection | None = None
        self._inode = 0

    def write(
        self, events: Sequence[Event], transfers: Sequence[Transfer] = (), attributions: Sequence[Attribution] = ()
    ) -> int:
        """Write all or nothing, and give the id of the first event. The others follow it without a gap.

        Without `attributions`, one for each event, the events are this user's, under the stored bundle.
        """
        if events and not attributions:
            attributions = [Attribution(attribution.user_name(), attribution.stored_serial())] * len(events)

        def insert(database: sqlite3.Connection) -> int:
            first_id = _insert(database, events, transfers)
            attribution.store(database, first_id, attributions)
            return first_id

        return self._transaction(insert)

    def expire(self) -> None:
        """Drop what is past its age."""
        self._transaction(_expire)

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _transaction(self, work: Callable[[sqlite3.Connection], int]) -> int:
        try:
            return self._attempt(work)
        except sqlite3.DatabaseError as error:
            if not log_schema.is_damage(error):
                raise
            # Renamed before it is closed: closing would fold the write-ahead file into the evidence.
            log_schema.set_aside(self._path, self._inode)
            self.close()
            return self._attempt(work)

    def _attempt(self, work: Callable[[sqlite3.Connection], int]) -> int:
        if self._database is None or self._inode != self._current_inode():
            self.close()
            self._inode = self._current_inode()
            self._database = log_schema.connect(self._path, self._timeout)
            self._inode = self._current_inode()
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            # A newer release may have upgraded the file in place since this connection was opened.
            log_schema.check_version(self._database, self._path)
            return work(self._database)

    def _current_inode(self) -> int:
        stamp = files.stamp(self._path)
        return stamp.inode if stamp else 0


WRITE_ERRORS = (sqlite3.Error, OSError, SbxError)
_left_open: list[LogWriter] = []


def append(events: Sequence[Event], timeout: float = 3.0, *, is_last_act: bool = False) -> bool:
    """Write events now, for a short-lived process. If the log cannot take them, the loss is counted and False given.

    The last connection to close folds the write-ahead file into the log, which waits for the disk four times. If this
    `is_last_act` of the process, the connection is left open while that file is small. The next process reads it.
    """
    writer = LogWriter(timeout)
    try:
        writer.write(events)
    except WRITE_ERRORS:
        count_lost(len(events))
        return False
    finally:
        if is_last_act and (ahead := files.stamp(f"{paths.log_path()}-wal")) and ahead.size < _SMALL_WAL_BYTES:
            _left_open.append(writer)
        else:
            writer.close()
    return True


def count_lost(events: int) -> bool:
    """Add to the count of decisions that were not logged. False if not even that can be written."""
    try:
        # The count is the size of a sparse file, which takes no blocks and so can grow on a full disk.
        with open(_losses_path(), "ab") as losses:
            fcntl.flock(losses, fcntl.LOCK_EX)
            losses.truncate(os.fstat(losses.fileno()).st_size + events)
    except OSError:
        return False
    return True


def lost_by_append() -> int:
    """The decisions that processes other than the running daemon could not write."""
    return files.size(_losses_path())


def _losses_path() -> str:
    return os.path.join(paths.state_dir(), "log.lost")


def _insert(database: sqlite3.Connection, events: Sequence[Event], transfers: Sequence[Transfer]) -> int:
    database.executemany(f"INSERT INTO events VALUES (NULL, {'?, ' * len(Event._fields)}0, 0)", events)
    after: int = database.execute("SELECT last_insert_rowid() + 1").fetchone()[0]
    database.executemany(
        "UPDATE events SET sent = sent + ?, received = received + ? WHERE id = ? AND sandbox = ?",
        [(t.sent, t.received, t.event_id if t.event_id >= 0 else after + t.event_id, t.sandbox) for t in transfers],
    )
    decisions = [event for event in events if event.type != CHANGE]
    _count(database, decisions)
    _note_activity(database, decisions, transfers)
    for sandbox, added in Counter(event.sandbox for event in decisions).items():
        (total,) = database.execute(
            "INSERT INTO usage VALUES (?1, ?2) ON CONFLICT DO UPDATE SET events = events + ?2 RETURNING events",
            (sandbox, added),
        ).fetchall()[0]
        if total // _TRIM_EVERY != (total - added) // _TRIM_EVERY:
            _trim(database, sandbox, total)
    return after - len(events)


def _count(database: sqlite3.Connection, events: Sequence[Event]) -> None:
    groups: dict[tuple[str, ...], list[Event]] = {}
    for event in events:
        groups.setdefault(_counter_key(event), []).append(event)
    database.executemany(_COUNT, [(*key, len(same), same[0].time, same[-1].time) for key, same in groups.items()])
    asked = [(same[-1], len(same), same[0].time) for same in groups.values() if _awaits_approval(same[-1])]
    database.executemany(
        _QUEUE,
        [
            (e.sandbox, e.type, e.host, e.rule_id, e.channel, e.method, e.path, e.detail, count, first, e.time)
            for e, count, first in asked
        ],
    )
    for sandbox in {event.sandbox for event, _, _ in asked}:
        database.execute(
            "DELETE FROM pending WHERE rowid IN (SELECT rowid FROM pending WHERE sandbox = ? "
            "ORDER BY type = 'command' DESC, last_seen DESC LIMIT -1 OFFSET ?)",
            (sandbox, MAX_PENDING),
        )


def _awaits_approval(event: Event) -> bool:
    return event.verdict == "ask" or (event.type == "network" and denied_by_default(event))


def _note_activity(database: sqlite3.Connection, events: Sequence[Event], transfers: Sequence[Transfer]) -> None:
    allowed: Counter[tuple[int, str]] = Counter()
    blocked: Counter[tuple[int, str]] = Counter()
    carried: Counter[tuple[int, str]] = Counter()
    for event in events:
        tally = allowed if event.verdict == "allow" else blocked
        tally[int(event.time // SLOT_SECONDS), event.sandbox] += 1
    now = int(time.time() // SLOT_SECONDS)
    for transfer in transfers:
        carried[now, transfer.sandbox] += transfer.sent + transfer.received
    keys = {*allowed, *blocked, *carried}
    database.executemany(_ACTIVITY, [(*key, allowed[key], blocked[key], carried[key]) for key in keys])


def _trim(database: sqlite3.Connection, sandbox: str, total: int) -> None:
    if total > MAX_EVENTS:
        database.execute(
            "DELETE FROM events WHERE id IN "
            "(SELECT id FROM events WHERE sandbox = ? AND type != ? ORDER BY id LIMIT ?)",
            (sandbox, CHANGE, total - MAX_EVENTS),
        )
        database.execute("UPDATE usage SET events = ? WHERE sandbox = ?", (MAX_EVENTS, sandbox))
    crowded = database.execute(
        "SELECT type, verdict, count(*) - ?2 FROM counters WHERE sandbox = ?1 GROUP BY 1, 2 HAVING count(*) > ?2",
        (sandbox, MAX_COUNTERS),
    ).fetchall()
    for kind, verdict, excess in crowded:
        folded = database.execute(
            "DELETE FROM counters WHERE rowid IN (SELECT rowid FROM counters WHERE sandbox = ? AND type = ? "
            "AND verdict = ? AND host != ? ORDER BY last_seen LIMIT ?) RETURNING proxy, count, first_seen, last_seen",
            (sandbox, kind, verdict, FURTHER, excess),
        ).fetchall()
        database.executemany(
            _COUNT, [(sandbox, kind, FURTHER, proxy, verdict, "", "", "", "", "", *rest) for proxy, *rest in folded]
        )
    _expire(database)


def _expire(database: sqlite3.Connection) -> int:
    now = time.time()
    database.execute("DELETE FROM activity WHERE slot < ?", ((now - ACTIVITY_SECONDS) // SLOT_SECONDS,))
    database.execute("DELETE FROM pending WHERE last_seen < ?", (now - MAX_EVENT_DAYS * 86400,))
    # Ids rise with time, so the old events are a run at the start and need no index of their own.
    expired: list[tuple[int, str, str]] = []
    oldest = "SELECT id, sandbox, type, time FROM events ORDER BY id LIMIT 20000"
    for event_id, sandbox, kind, moment in database.execute(oldest):
        if moment >= now - MAX_EVENT_DAYS * 86400:
            break
        expired.append((event_id, sandbox, kind))
    if expired:
        database.execute("DELETE FROM events WHERE id <= ?", (expired[-1][0],))
        attribution.expire(database)
        gone = Counter(sandbox for _, sandbox, kind in expired if kind != CHANGE)
        database.executemany(
            "UPDATE usage SET events = events - ? WHERE sandbox = ?", [(n, s) for s, n in gone.items()]
        )
    return len(expired)
