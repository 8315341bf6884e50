"""Keeps an enrolled machine's bundle fresh. It only writes the stored copy, which decisions read like any policy."""

from __future__ import annotations

import asyncio
import random
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import structlog

from ..egress.errors import log_internal_error
from ..policy.errors import SbxError
from ..store import files
from ..store.daemon.outbound import OutboundRoute
from ..store.org import bundle as org_bundle
from ..store.org import enrolment as org_enrolment
from ..store.org import fetch as org_fetch
from ..store.org import state as org_state
from ..store.org import sync as org_sync
from .runtime import Runtime

# Each wait varies by this share, so that machines which start together do not all poll at the same moment.
JITTER = 0.2
# While there is no usable bundle everything is refused, so the wait is short.
RETRY_SECONDS = 10
# A server that makes its ETag from the file's size and second cannot tell two quick publishes apart, so
# one pull in this many is made without the ETag.
UNCONDITIONAL_EVERY = 10
_TICK_SECONDS = 0.5

log = structlog.get_logger()


@asynccontextmanager
async def poll_org(runtime: Runtime) -> AsyncIterator[None]:
    async def pull(*_: object) -> dict[str, Any]:
        """Pull for `sbx policy refresh`, whose shell may not have the daemon's upstream proxy and roots."""
        await asyncio.to_thread(org_sync.pull, runtime.route)
        return {}

    runtime.handlers["pull"] = pull
    stopping = threading.Event()
    threading.Thread(target=_Poller(runtime.route, stopping).run, name="org", daemon=True).start()
    try:
        yield
    finally:
        # A pull under way is not waited for, as it replaces files atomically.
        stopping.set()


class _Poller:
    """The thread that pulls the bundle whenever it is due, and reports each change of outcome once."""

    def __init__(self, route: OutboundRoute, stopping: threading.Event) -> None:
        self._route = route
        self._stopping = stopping
        self._reported: object = None
        self._mounted: str | None = None

    def run(self) -> None:
        pulls, due, known, published = 0, 0.0, None, None
        while not self._stopping.is_set():
            try:
                # A bundle that is mounted as a file is cheap to watch, so a new one need not wait for the interval.
                if (stamp := files.stamp(self._mounted) if self._mounted else None) != published:
                    published, due = stamp, 0.0
                if time.monotonic() >= due:
                    pulls, due = pulls + 1, time.monotonic() + RETRY_SECONDS
                    self._pull(conditional=pulls % UNCONDITIONAL_EVERY != 0)
                    due = time.monotonic() + _wait()
                # Joining, leaving or a refresh may have changed the interval, or left the machine with no bundle.
                if (stamps := [files.stamp(path) for path in org_state.watched_files()]) != known:
                    known, due = stamps, min(due, time.monotonic() + _wait())
                    self._mounted = _mounted_bundle()
            except Exception as error:
                log_internal_error(error)
                self._report("the organisation's policy was not pulled", cause=type(error).__name__)
            self._stopping.wait(_TICK_SECONDS)

    def _pull(self, *, conditional: bool) -> None:
        try:
            if bundle := org_sync.pull(self._route, conditional=conditional):
                self._report("following a policy bundle", organization=bundle.organization, serial=bundle.serial)
        except SbxError as error:
            self._report("the organisation's policy was not pulled", cause=org_sync.cause_of(error))

    def _report(self, message: str, **values: object) -> None:
        if self._reported != (message, values):
            self._reported = (message, values)
            (log.warning if "cause" in values else log.info)(message, **values)


def _mounted_bundle() -> str | None:
    """The file that this machine pulls from, if it is one. An enrolment that does not load is reported by the pull."""
    with suppress(SbxError):
        if (enrolment := org_enrolment.load()) and (url := urlsplit(org_fetch.normalise_url(enrolment.url))).path:
            return unquote(url.path) if url.scheme == "file" else None
    return None


def _wait() -> float:
    status = org_sync.status()
    seconds: float = max(status.poll_interval, 1) if status else org_bundle.DEFAULT_POLL_SECONDS
    if status and (status.expires_at or status.state == "UNRESOLVED"):
        # A fresh bundle must be found before this one runs out, however long its interval is.
        seconds = min(seconds, max((status.expires_at - time.time()) / 2, RETRY_SECONDS))
    return seconds * random.uniform(1 - JITTER, 1 + JITTER)
