"""The decision log's SQLite file: its tables, and opening it."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from .. import files
from ..state_files import NewerVersionError

if TYPE_CHECKING:
    import sqlite3
else:
    # The package only adds adapters for dates to this module, and the guard would load them for every command.
    import _sqlite3 as sqlite3

VERSION = 1

_TABLES = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO meta VALUES ('log_id', lower(hex(randomblob(8))));
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL, sandbox TEXT NOT NULL, type TEXT NOT NULL, host TEXT NOT NULL, proxy TEXT NOT NULL,
    verdict TEXT NOT NULL, rule TEXT NOT NULL, rule_id TEXT NOT NULL, reason TEXT NOT NULL, policy TEXT NOT NULL,
    source TEXT NOT NULL, method TEXT NOT NULL, path TEXT NOT NULL, detail TEXT NOT NULL,
    sent INTEGER NOT NULL DEFAULT 0, received INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX events_by_sandbox ON events (sandbox);
CREATE TABLE counters (
    sandbox TEXT NOT NULL, type TEXT NOT NULL, host TEXT NOT NULL, proxy TEXT NOT NULL, verdict TEXT NOT NULL,
    rule TEXT NOT NULL, rule_id TEXT NOT NULL, reason TEXT NOT NULL, policy TEXT NOT NULL, source TEXT NOT NULL,
    count INTEGER NOT NULL, first_seen REAL NOT NULL, last_seen REAL NOT NULL,
    UNIQUE (sandbox, type, host, proxy, verdict, rule, rule_id, reason)
);
CREATE INDEX counters_by_age ON counters (sandbox, type, verdict, last_seen);
CREATE TABLE usage (sandbox TEXT PRIMARY KEY, events INTEGER NOT NULL);
CREATE TABLE activity (
    slot INTEGER NOT NULL, sandbox TEXT NOT NULL,
    allowed INTEGER NOT NULL, blocked INTEGER NOT NULL, bytes INTEGER NOT NULL,
    PRIMARY KEY (slot, sandbox)
) WITHOUT ROWID;
CREATE TABLE pending (
    sandbox TEXT NOT NULL, type TEXT NOT NULL, host TEXT NOT NULL, rule_id TEXT NOT NULL,
    proxy TEXT NOT NULL, method TEXT NOT NULL, path TEXT NOT NULL, detail TEXT NOT NULL,
    count INTEGER NOT NULL, first_seen REAL NOT NULL, last_seen REAL NOT NULL,
    UNIQUE (sandbox, type, host, rule_id)
)
"""


def connect(path: str, timeout: float = 10.0) -> sqlite3.Connection:
    """Open the log, making it if there is none. The connection is in autocommit mode."""
    if not files.exists(path):
        _create(path)
    database = sqlite3.connect(path, timeout=timeout, isolation_level=None)
    try:
        check_version(database, path)
        database.execute("PRAGMA synchronous = NORMAL")
    except BaseException:
        database.close()
        raise
    return database


def check_version(database: sqlite3.Connection, path: str) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise NewerVersionError(path, version, VERSION)
    if version < 1:
        raise _not_a_log()


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(path: str, inode: int) -> None:
    """Rename a damaged log with its side files, unless another process has already replaced it."""
    with files.locked(os.path.dirname(path)), suppress(FileNotFoundError):
        if os.stat(path).st_ino == inode:
            aside = f"{path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{inode}"
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    os.rename(path + suffix, aside + suffix)


def set_aside_before(path: str) -> list[str]:
    """The damaged logs that still lie beside this one."""
    folder, name = os.path.split(path)
    found = [other for other in files.listing(folder, "") if os.path.basename(other).startswith(f"{name}.damaged-")]
    return [other for other in found if not other.endswith(("-wal", "-shm"))]


def _not_a_log() -> sqlite3.DatabaseError:
    error = sqlite3.DatabaseError("file is not a decision log")
    error.sqlite_errorcode = sqlite3.SQLITE_NOTADB
    return error


def _create(path: str) -> None:
    """Build the file under another name, so that no process ever opens half a schema."""
    with files.locked(os.path.dirname(path)):
        if files.exists(path):
            return
        temporary = f"{path}.new"
        for stale in (f"{path}-wal", f"{path}-shm", f"{temporary}-journal", f"{temporary}-wal"):
            with suppress(FileNotFoundError):
                os.unlink(stale)
        os.close(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
        database = sqlite3.connect(temporary, isolation_level=None)
        try:
            database.executescript(f"BEGIN; {_TABLES}; PRAGMA user_version = {VERSION}; COMMIT")
            database.execute("PRAGMA journal_mode = WAL")
        finally:
            database.close()
        os.rename(temporary, path)
