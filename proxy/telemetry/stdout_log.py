"""`--log-stdout`: each decision as a line of JSON, for whatever collects a container's output.

As for the export, the log is the queue. So a reader that is slow holds up no request, and misses no decision.
"""

from __future__ import annotations

import asyncio
import json
import os
import select
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

from ...egress.errors import log_internal_error
from ...policy.errors import SbxError
from ...store.log import reader as log_reader
from ...store.log.event_json import event_json
from ...store.log.export_cursor import Cursor
from ...store.log.recorder import FLUSH_SECONDS
from ..runtime import Runtime

_BATCH = 1000
_STOP_SECONDS = 10.0
# A decision is written before its connection ends, so these would be too low.
_UNFINISHED_KEYS = ("bytes_sent", "bytes_received")

log = structlog.get_logger()


@asynccontextmanager
async def print_decisions(runtime: Runtime) -> AsyncIterator[None]:
    if not runtime.options.log_stdout:
        yield
        return
    printer = _Printer()
    thread = threading.Thread(target=printer.run, name="stdout", daemon=True)
    thread.start()
    try:
        yield
    finally:
        printer.stopping.set()
        await asyncio.to_thread(thread.join, _STOP_SECONDS)
        if thread.is_alive():
            log.warning("stdout is not being read, so the last decisions are only in the log")


class _Printer:
    """The thread that follows the log from where it ended when the daemon started."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._cursor = Cursor("")
        # A log that cannot be read is replaced at the next decision, and the new one is followed from its start.
        with suppress(SbxError):
            self._cursor = Cursor(log_reader.log_id(), log_reader.last_event_id())

    def run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self.stopping.wait(FLUSH_SECONDS)
            try:
                while self._print_batch() == _BATCH:
                    pass
            except OSError as error:
                log_internal_error(SbxError(f"decisions cannot be written to stdout: {error.strerror}"))
            except Exception as error:
                log_internal_error(error)

    def _print_batch(self) -> int:
        if (log_id := log_reader.log_id()) != self._cursor.log_id:
            self._cursor = Cursor(log_id)
        events = log_reader.events_after(self._cursor.event_id, log_reader.EVERYTHING, _BATCH)
        for logged in events:
            fields = {key: value for key, value in event_json(logged).items() if key not in _UNFINISHED_KEYS}
            _write(json.dumps({"uid": f"{log_id}-{logged.id}", **fields}).encode() + b"\n")
            self._cursor = Cursor(log_id, logged.id)
        return len(events)


def _write(line: bytes) -> None:
    """Not through `sys.stdout`, whose lock would keep Python from exiting while a full pipe holds this thread."""
    while line:
        try:
            line = line[os.write(sys.stdout.fileno(), line) :]
        except BlockingIOError:
            select.select([], [sys.stdout], [])
