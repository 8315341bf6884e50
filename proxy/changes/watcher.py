"""The daemon's look, once a second, for changes that no command made: an edit by hand, or a new bundle."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from ...egress.errors import log_internal_error
from ...store import files
from ...store.log.writer import WRITE_ERRORS
from ..runtime import Runtime
from . import journal

POLL_SECONDS = 1.0
_STOP_SECONDS = 2.0

log = structlog.get_logger()


@asynccontextmanager
async def watch_changes(runtime: Runtime) -> AsyncIterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(target=_watch, args=(stopping,), name="changes", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        await asyncio.to_thread(thread.join, _STOP_SECONDS)


def _watch(stopping: threading.Event) -> None:
    seen, reported, is_last = None, "", False
    while True:
        try:
            stamps = journal.stamps()
            if (stamps != seen or files.UNREAD in stamps.values()) and journal.notice():
                seen, reported = stamps, ""
        except Exception as error:
            cause = str(error) if isinstance(error, WRITE_ERRORS) else type(error).__name__
            if cause != reported:
                reported = cause
                log.warning("changes are not being logged", cause=cause)
                if not isinstance(error, WRITE_ERRORS):
                    log_internal_error(error)
        if is_last:
            return
        is_last = stopping.wait(POLL_SECONDS)
