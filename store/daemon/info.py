"""How other processes find the running daemon."""

from __future__ import annotations

import fcntl
import json
import os
import time
from typing import IO, NamedTuple

from ...policy.errors import SbxError
from .. import files, paths

DEFAULT_LISTEN = "127.0.0.1:3128"


class DaemonInfo(NamedTuple):
    """`listeners` maps a role (`forward`, `transparent`, `dns`, `metrics`) to its `host:port` addresses."""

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
    if os.path.exists(run_path("daemon.json")):
        os.unlink(run_path("daemon.json"))


def is_running() -> bool:
    try:
        with open(paths.state_path("run", "daemon.lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def read() -> DaemonInfo | None:
    """The daemon that is running and ready, if there is one."""
    try:
        return DaemonInfo(**json.loads(files.read_text(run_path("daemon.json")))) if is_running() else None
    except SbxError:
        return None
