"""A stretch of the log in brief: what was refused, what waits, which hosts are new, and what was changed."""

from __future__ import annotations

from typing import NamedTuple

from ..policy.errors import SbxError
from ..store.approvals import queue as approval_queue
from ..store.approvals.queue import Pending
from ..store.log import reader as log_reader
from ..store.log.events import CHANGE
from ..store.log.reader import Filter, LoggedEvent
from ..store.log.totals import NewHost, Stretch, Totals
from ..store.snapshot import PolicySource
from .outside_changes import OutsideChanges

# How many entries of each part are kept. All are counted.
MAX_ENTRIES = 100
# How many different commands are read for what they change. Each takes up to a few milliseconds.
MAX_JUDGED = 500


class Summary(NamedTuple):
    """What happened in a stretch of the log. `waiting` is what waits now, however old it is.

    `unjudged` counts the older commands that may belong in `outside` and were not read. `problems` are the policy
    files that do not load, which may leave `waiting` empty.
    """

    allowed: int
    refused: Totals
    waiting: list[Pending]
    new_hosts: list[NewHost]
    outside: Totals
    unjudged: int
    changes: list[LoggedEvent]
    change_count: int
    problems: tuple[SbxError, ...]


def summarise(stretch: Stretch) -> Summary:
    snapshot, outside = PolicySource().current(), OutsideChanges()
    candidates = stretch.allowed_commands(outside.programs, MAX_JUDGED)
    commands = list(filter(outside.includes, candidates.first))
    requests = stretch.writing_requests(MAX_ENTRIES)
    changes = log_reader.latest_events(Filter(stretch.sandbox, CHANGE, stretch.since), MAX_ENTRIES)
    return Summary(
        allowed=stretch.allowed(),
        refused=stretch.refused(MAX_ENTRIES),
        waiting=approval_queue.waiting(snapshot, stretch.sandbox),
        new_hosts=stretch.new_hosts(),
        outside=Totals(
            [*commands, *requests.first][:MAX_ENTRIES],
            len(commands) + requests.kinds,
            sum(one.times for one in commands) + requests.times,
        ),
        unjudged=candidates.kinds - len(candidates.first),
        changes=changes[::-1],
        change_count=len(changes) if len(changes) < MAX_ENTRIES else stretch.changes(),
        problems=snapshot.problems,
    )
