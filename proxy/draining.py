"""`--drain`: letting open connections finish before the daemon stops."""

from __future__ import annotations

import asyncio
from contextlib import suppress

import structlog

from .runtime import Runtime

# A load balancer goes on sending clients until it has seen /readyz fail, so they are still taken for this long.
NOTICE_SECONDS = 5.0
_POLL_SECONDS = 0.05

log = structlog.get_logger()


async def drain(runtime: Runtime, hurry: asyncio.Event) -> None:
    """Return once no connection is open, the time is up, or `hurry` is set. Policy is enforced as ever meanwhile."""
    seconds, limiter = runtime.options.drain, runtime.gate.limiter
    runtime.gate.draining = True
    log.info("draining", connections=limiter.open, seconds=seconds)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            if "health" in runtime.options.listeners:
                await _wait(hurry, min(NOTICE_SECONDS, seconds / 2))
            for listener in runtime.proxies:
                listener.stop_accepting()
            while limiter.open and not hurry.is_set():
                await _wait(hurry, _POLL_SECONDS)
    if limiter.open:
        log.warning("connections are still open, and are cut", connections=limiter.open)


async def _wait(hurry: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(hurry.wait(), seconds)
