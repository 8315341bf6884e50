"""Ships the decision log to an OpenTelemetry collector.

The log is the queue: a thread reads it from a stored cursor, which moves only once the collector has answered. So no
request waits for the export, and the guard's decisions go too, even those made while the daemon was down.
"""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import structlog

from ...egress.errors import log_internal_error
from ...policy.errors import SbxError
from ...store.daemon.outbound import OutboundRoute
from ...store.log import export_cursor
from ...store.log import reader as log_reader
from ..runtime import Runtime
from .otlp_collector import Rejected, RetryLater, is_wanted

if TYPE_CHECKING:
    from .otlp_sender import Sender

MAX_BATCH = 1000
IDLE_SECONDS = 1.0
MAX_RETRY_SECONDS = 15.0
_STOP_SECONDS = 2.0
# A daemon that drains is taken for a replica, whose log goes with it. So it tries longer, even after a failure.
_LAST_CHANCE_SECONDS = 15.0

log = structlog.get_logger()


@asynccontextmanager
async def export_decisions(runtime: Runtime) -> AsyncIterator[None]:
    if not is_wanted():
        yield
        return
    export = _Export(runtime.route, persistent=bool(runtime.options.drain))
    runtime.status.append(export.status)
    thread = threading.Thread(target=export.run, name="otlp", daemon=True)
    thread.start()
    try:
        yield
    finally:
        # The last decisions get a moment to leave. Those that do not will at the next start, if the log is kept.
        export.stopping.set()
        await asyncio.to_thread(thread.join, _LAST_CHANCE_SECONDS if runtime.options.drain else _STOP_SECONDS)
        if backlog := export.status()["export"]["backlog"]:
            log.warning("stopping with decisions that are not exported yet", decisions=backlog)


class _Export:
    """The thread that sends the log in batches, with back-off, and its state for `daemon status`."""

    def __init__(self, route: OutboundRoute, *, persistent: bool) -> None:
        self.stopping = threading.Event()
        self._route = route
        self._persistent = persistent
        self._trouble = ""
        self._rejected = 0

    def status(self) -> dict[str, Any]:
        backlog = None
        with suppress(SbxError):
            backlog = export_cursor.backlog()
        rejected = {"rejected": self._rejected} if self._rejected else {}
        return {"export": {"backlog": backlog, "error": self._trouble, **rejected}}

    def run(self) -> None:
        # These variables are often set for other programs, so trouble with them does not stop the daemon.
        try:
            from .otlp_sender import Sender

            sender = Sender(self._route)
        except ImportError:
            self._note("the OpenTelemetry SDK is not installed; pip install 'sbx-policy[otel]'")
        except Exception as error:
            self._note(_cause(error))
        else:
            log.info("exporting decisions over OTLP")
            self._ship_until_stopped(sender)

    def _ship_until_stopped(self, sender: Sender) -> None:
        batch, pause = MAX_BATCH, 0.0
        while True:
            last_round = self.stopping.wait(pause)
            try:
                is_full = self._ship(sender, batch) == batch
            except RetryLater as error:
                self._note(str(error))
                # Not even a stop sends a last batch during this wait.
                time_to_wait = max(error.seconds, IDLE_SECONDS)
                if self._persistent:
                    time.sleep(time_to_wait)
                elif self.stopping.wait(time_to_wait):
                    return
                batch, pause = max(batch // 2, 1), 0.0
            except Exception as error:
                if isinstance(error, Rejected) and batch > 1:
                    # A smaller batch may be taken, or will show which record is at fault.
                    pause = 0.0
                else:
                    self._note(_cause(error))
                    pause = min(max(pause * 2, IDLE_SECONDS), MAX_RETRY_SECONDS)
                batch = max(batch // 2, 1)
            else:
                self._note("")
                batch, pause = min(batch + batch // 4 + 1, MAX_BATCH), 0.0 if is_full else IDLE_SECONDS
            if last_round and pause:
                if not (self._persistent and self._trouble):
                    return
                time.sleep(IDLE_SECONDS)

    def _ship(self, sender: Sender, limit: int) -> int:
        cursor = export_cursor.load()
        events = log_reader.events_after(cursor.event_id, log_reader.EVERYTHING, limit)
        if not events or log_reader.log_id() != cursor.log_id:
            return 0
        try:
            sender.send(cursor.log_id, events)
        except Rejected:
            newest = log_reader.latest_events(log_reader.EVERYTHING, 1, events[-1].id)
            if len(events) > 1 or not newest:
                raise
            # A record is given up only if the collector takes another and still rejects this one, as when it is older
            # than the collector allows. One that is set up wrongly rejects both, and then nothing is lost.
            sender.send(cursor.log_id, newest)
            try:
                sender.send(cursor.log_id, events)
            except Rejected as error:
                self._rejected += 1
                # Warn at the 1st, 2nd, 4th, 8th and so on.
                if self._rejected.bit_count() == 1:
                    log.warning("the collector rejects some decisions", so_far=self._rejected, cause=str(error))
        export_cursor.save(cursor._replace(event_id=events[-1].id))
        return len(events)

    def _note(self, trouble: str) -> None:
        if trouble and trouble != self._trouble:
            log.warning("decisions are not being exported", cause=trouble)
        elif self._trouble and not trouble:
            log.info("decisions are being exported again")
        self._trouble = trouble


def _cause(error: Exception) -> str:
    """What `daemon status` shows. A library's message may quote the header that holds the collector's key."""
    if isinstance(error, SbxError):
        return str(error)
    log_internal_error(error)
    return type(error).__name__
