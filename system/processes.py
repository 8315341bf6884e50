"""Naming a Linux process so that a later one with the same ID is not taken for it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

# Places in /proc/PID/stat, counted from the field after the program's name.
_STATE, _START_TIME = 0, 19


class Process(NamedTuple):
    """A process, known by its ID and by the clock tick at which it started."""

    pid: int
    started: int

    @classmethod
    def of(cls, pid: int) -> Process:
        return cls(pid, int(_status(pid)[_START_TIME]))

    def is_alive(self) -> bool:
        try:
            status = _status(self.pid)
        except (FileNotFoundError, ProcessLookupError):
            return False
        return int(status[_START_TIME]) == self.started and status[_STATE] not in (b"Z", b"X")

    def send(self, number: int) -> None:
        """Signal the process, unless it has ended."""
        if self.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _status(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()
