"""Whose an event is, and under which bundle it happened.

This is kept in a table of its own, as one row for each run of events that share it. So the table of events stays as the
first release reads and writes it, and a daemon of that release can go on running after an upgrade in place.
"""

import os
import pwd
import re
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from .. import files
from ..org import enrolment as org_enrolment

if TYPE_CHECKING:
    import sqlite3

_TABLE = """
CREATE TABLE IF NOT EXISTS attributions (
    last_id INTEGER PRIMARY KEY, first_id INTEGER NOT NULL, user TEXT NOT NULL, serial INTEGER
)
"""
# A bundle's serial follows its signature, the organisation's name and the key.
_BUNDLE_HEAD_BYTES = 16 << 10


class Attribution(NamedTuple):
    """The user behind an event, and the serial of the organisation's bundle that was in force, if one was."""

    user: str = ""
    serial: int | None = None


def user_name(uid: int | None = None) -> str:
    """An account's name, by default this process's. `$USER` is not asked, as anyone can set it."""
    uid = os.getuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        # A container is often run under a number that has no account.
        return str(uid)


def stored_serial() -> int | None:
    """The serial of the stored bundle, which a short-lived process has just decided by. Only its head is read."""
    if not any(map(files.stamp, (org_enrolment.MACHINE_FILE, org_enrolment.user_file()))):
        return None
    try:
        with open(org_enrolment.bundle_file(), "rb") as bundle:
            found = re.search(rb'[,{]\s*"serial": (\d{1,18})\b', bundle.read(_BUNDLE_HEAD_BYTES))
    except OSError:
        # A bundle that cannot be read is not in force, and the decision's own reason says so.
        return None
    return int(found[1]) if found else None


def store(database: "sqlite3.Connection", first_id: int, attributions: Sequence[Attribution]) -> None:
    """Note the attributions of the events that were just written, from `first_id` on."""
    database.execute(_TABLE)
    for attribution, run in groupby(attributions):
        last_id = first_id + len(list(run)) - 1
        extended = database.execute(
            "UPDATE attributions SET last_id = ? WHERE last_id = ? AND user = ? AND serial IS ?",
            (last_id, first_id - 1, *attribution),
        )
        if not extended.rowcount:
            database.execute(
                "INSERT OR REPLACE INTO attributions VALUES (?, ?, ?, ?)", (last_id, first_id, *attribution)
            )
        first_id = last_id + 1


def expire(database: "sqlite3.Connection") -> None:
    database.execute(_TABLE)
    database.execute("DELETE FROM attributions WHERE last_id < (SELECT min(id) FROM events)")


def of_events(database: "sqlite3.Connection", ids: Sequence[int]) -> list[Attribution]:
    """The attribution of each event. It is empty for one that the first release wrote."""
    from bisect import bisect_left

    runs = []
    if ids and database.execute("SELECT 1 FROM sqlite_master WHERE name = 'attributions'").fetchall():
        query = "SELECT * FROM attributions WHERE last_id >= ? AND first_id <= ? ORDER BY last_id"
        runs = database.execute(query, (min(ids), max(ids))).fetchall()
    last_ids = [run[0] for run in runs]
    places = (bisect_left(last_ids, event_id) for event_id in ids)
    return [
        Attribution(*runs[place][2:]) if place < len(runs) and runs[place][1] <= event_id else Attribution()
        for event_id, place in zip(ids, places, strict=True)
    ]
