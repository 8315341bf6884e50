"""How other processes find the running daemon."""

from __future__ import annotations

import fcntl
import json
import os
import time
from typing import IO, Any, NamedTuple

from ...policy.errors import SbxError
from .. import files, paths
from ..state_files import StateFormat, field, texts

DEFAULT_LISTEN = "127.0.0.1:3128"

# Version 1 is written with no `version` key, because the first release fails on a key that it does not know.
_FORMAT = StateFormat("record of the daemon", 1, "end the daemon's process, and start it again", version_optional=True)


class DaemonInfo(NamedTuple):
    """What a daemon publishes about itself once it is ready.

    `listeners` maps a role (`forward`, `transparent`, `dns`, `metrics`, `health`) to its `host:port` addresses.
    """

    pid: int
    started_at: float
    listeners: dict[str, list[str]]


def run_path(name: str) -> str:
    return os.path.join(files.make_private(paths.state_path("run")), name)


def output_path() -> str:
    """Where a daemon in the background writes its messages."""
    return paths.state_path("daemon.log")


def claim() -> IO[str]:
    """Become the one daemon of this state folder, for as long as the returned file is open."""
    if not is_running():
        _FORMAT.refuse_if_newer(run_path("daemon.json"))
    lock = open(run_path("daemon.lock"), "a")  # noqa: SIM115
    # `is_running` holds the lock for an instant, so one failure proves nothing.
    for _ in range(10):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
        else:
            withdraw()
            return lock
    lock.close()
    raise SbxError("the daemon is already running", "sbx daemon status, or sbx daemon stop")


def publish(info: DaemonInfo) -> None:
    files.write_atomic(run_path("daemon.json"), json.dumps(info._asdict()))


def withdraw() -> None:
    _FORMAT.remove(run_path("daemon.json"))


def is_running() -> bool:
    try:
        with open(paths.state_path("run", "daemon.lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        # No daemon has ever run in this state folder.
        return False
    return False


def read() -> DaemonInfo | None:
    """The daemon that is running and ready, if there is one."""
    return _FORMAT.load_if_present(run_path("daemon.json"), _to_info) if is_running() else None


def _to_info(stored: dict[str, Any]) -> DaemonInfo:
    listeners = field(stored, "listeners", dict)
    addresses = {role: list(texts(listeners, role)) for role in listeners}
    return DaemonInfo(field(stored, "pid", int), field(stored, "started_at", float), addresses)
