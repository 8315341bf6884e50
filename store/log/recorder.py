"""The daemon's way into the log: a queue that a thread writes in batches, so that no request waits for the disk."""

from __future__ import annotations

import sqlite3
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable

from .attribution import Attribution, user_name
from .events import Event
from .writer import WRITE_ERRORS, LogWriter, Transfer, count_lost

FLUSH_SECONDS = 0.2
# For each sandbox, while the log cannot be written. Later events are counted as lost.
MAX_WAITING = 20_000
_EXPIRE_SECONDS = 600


class Receipt:
    """Stands for a recorded event, so that the bytes that it let through can be added later."""

    __slots__ = ("event", "event_id", "serial")

    def __init__(self, event: Event, serial: int | None = None) -> None:
        self.event = event
        self.serial = serial
        self.event_id = 0


class Recorder:
    """The daemon's queue of events, and the thread that writes it to the log.

    `lost` counts the events that were given up, and `error` says why the last write failed, if it did.
    `serial_in_force` is asked as each event is recorded, since another bundle may be in force when it is written.
    """

    def __init__(self) -> None:
        self.lost = 0
        self.error = ""
        self.serial_in_force: Callable[[], int | None] = lambda: None
        self._user = user_name()
        self._lock = threading.Lock()
        self._waiting: list[Receipt] = []
        self._waiting_by_sandbox: Counter[str] = Counter()
        self._bytes: dict[Receipt, tuple[int, int]] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()

    def record(self, event: Event) -> Receipt:
        receipt = Receipt(event, self.serial_in_force())
        with self._lock:
            if self._waiting_by_sandbox[event.sandbox] < MAX_WAITING:
                self._waiting_by_sandbox[event.sandbox] += 1
                self._waiting.append(receipt)
            else:
                self.lost += 1
        return receipt

    def add_bytes(self, receipt: Receipt, sent: int, received: int) -> None:
        if sent or received:
            with self._lock:
                before = self._bytes.get(receipt, (0, 0))
                self._bytes[receipt] = (before[0] + sent, before[1] + received)

    def close(self) -> None:
        """Write what is left, and stop."""
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        writer = LogWriter(timeout=2.0)
        next_expiry = 0.0
        closing = False
        while not closing:
            closing = self._closing.wait(FLUSH_SECONDS)
            try:
                self._flush(writer)
                if time.monotonic() >= next_expiry:
                    next_expiry = time.monotonic() + _EXPIRE_SECONDS
                    writer.expire()
            except WRITE_ERRORS as error:
                self.error = str(error)
        lost = self.lost + len(self._waiting)
        if lost and not count_lost(lost):
            print(f"warning: {lost} decisions were not logged: {self.error}", file=sys.stderr)
        writer.close()

    def _flush(self, writer: LogWriter) -> None:
        with self._lock:
            batch, moved, self._bytes = self._waiting[:], self._bytes, {}
        if not batch and not moved:
            return
        # An event of this batch has no id yet, so its bytes refer to it by a negative place, counted from the end.
        places = {receipt: place - len(batch) for place, receipt in enumerate(batch)}
        transfers = [Transfer(places.get(r, r.event_id), r.event.sandbox, *amounts) for r, amounts in moved.items()]
        by_serial = {serial: Attribution(self._user, serial) for serial in {receipt.serial for receipt in batch}}
        attributions = [by_serial[receipt.serial] for receipt in batch]
        try:
            first_id = writer.write([receipt.event for receipt in batch], transfers, attributions)
        except WRITE_ERRORS as error:
            # A lock is soon released, so the batch waits for the next try. A disk may stay full, so then it is dropped.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                self._take(batch, lost=True)
            else:
                for receipt, amounts in moved.items():
                    self.add_bytes(receipt, *amounts)
            raise
        for event_id, receipt in enumerate(batch, first_id):
            receipt.event_id = event_id
        self._take(batch, lost=False)
        self.error = ""

    def _take(self, batch: list[Receipt], *, lost: bool) -> None:
        with self._lock:
            del self._waiting[: len(batch)]
            self._waiting_by_sandbox -= Counter(receipt.event.sandbox for receipt in batch)
            if lost:
                self.lost += len(batch)
