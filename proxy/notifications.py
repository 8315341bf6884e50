"""The daemon's service that has a person notified of new requests for approval."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from ..egress.errors import log_internal_error
from ..policy.errors import SbxError
from ..store.approvals import announcements, notifier
from .runtime import Runtime

_POLL_SECONDS = 0.5

log = structlog.get_logger()


@asynccontextmanager
async def notify_of_requests(runtime: Runtime) -> AsyncIterator[None]:
    task = asyncio.create_task(_watch(runtime))
    try:
        yield
    finally:
        task.cancel()


async def _watch(runtime: Runtime) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            chosen = runtime.gate.settings.current()
        except SbxError:
            # The gate reports a settings file that does not load.
            continue
        try:
            if chosen.notifies:
                await _send_news(runtime, chosen.notify_webhook)
        except Exception as error:
            log_internal_error(error)
            await asyncio.sleep(announcements.SECONDS_PER_MESSAGE)


async def _send_news(runtime: Runtime, webhook: str) -> None:
    state = announcements.load()
    if state.delay() or not await asyncio.to_thread(notifier.news, runtime.gate.snapshot, state):
        return
    sender = notifier.start(runtime.route, webhook)
    while sender.poll() is None:
        await asyncio.sleep(_POLL_SECONDS)
    if sender.returncode:
        log.warning("a notification was not sent", cause=f"its sender exited with {sender.returncode}")
        await asyncio.sleep(announcements.SECONDS_PER_MESSAGE)
    elif error := announcements.load().error:
        log.warning("a notification was not sent", cause=error)
