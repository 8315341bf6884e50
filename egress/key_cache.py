"""One issuer's keys in memory, kept up to date as the issuer rotates them."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable

import structlog

from ..policy.errors import SbxError
from ..policy.identities import Issuer, SigningKey
from ..system.threads import call_in_thread
from .errors import refusal_for

# A key that the issuer withdraws is accepted for at most this much longer.
REFRESH_SECONDS = 300.0
# After a failure, and for a file, which is cheap to read.
RETRY_SECONDS = 5.0
# Anyone can make up a token with an unknown key, so fetches are at least this far apart.
SPACING_SECONDS = 1.0
# While the issuer cannot be reached its last keys serve, but not for ever, as it may have withdrawn one.
MAX_AGE_SECONDS = 24 * 3600.0
_FETCH_SECONDS = 15.0

log = structlog.get_logger()


class KeyCache:
    """The last keys that an issuer gave. `problem` says why the latest fetch failed, if it did."""

    def __init__(self, issuer: Issuer, fetch: Callable[[], tuple[SigningKey, ...]]) -> None:
        self.issuer = issuer
        self.problem = ""
        self._fetch = fetch
        self._keys: tuple[SigningKey, ...] = ()
        self._began_at = self._fetched_at = self._tried_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    @property
    def keys(self) -> tuple[SigningKey, ...]:
        return self._keys if time.monotonic() < self._fetched_at + MAX_AGE_SECONDS else ()

    def named(self, key_id: str | None) -> list[SigningKey]:
        """The keys that may have signed a token whose header has this `kid`, or none."""
        return [key for key in self.keys if key_id is None or key.id in (key_id, None)]

    def refresh_if_due(self) -> None:
        is_cheap_or_needed = self.problem or self.issuer.keys.startswith("/")
        if time.monotonic() >= self._tried_at + (RETRY_SECONDS if is_cheap_or_needed else REFRESH_SECONDS):
            self.refresh()

    async def catch_up(self) -> None:
        """Wait for a fetch that begins after this call. One that is under way may be from before a rotation."""
        asked_at = time.monotonic()
        # The fetch is shared, so a client that leaves must not cancel it.
        await asyncio.shield(self.refresh())
        if self._began_at < asked_at and not self.problem:
            await asyncio.shield(self.refresh())

    def refresh(self) -> asyncio.Task[None]:
        """The next fetch, which all who wait share. It never fails."""
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._take_keys())
        return self._fetching

    async def _take_keys(self) -> None:
        await asyncio.sleep(max(0, self._tried_at + SPACING_SECONDS - time.monotonic()))
        problem, self._began_at = "", time.monotonic()
        try:
            fetching = asyncio.wrap_future(call_in_thread(self._fetch, "keys"))
            self._keys = await asyncio.wait_for(fetching, _FETCH_SECONDS)
            self._fetched_at = time.monotonic()
            if not self._keys:
                raise SbxError("it lists no key that can verify a token")
        except TimeoutError:
            problem = "timed out"
        except Exception as error:
            problem = refusal_for(error).decision.reason
        if problem and problem != self.problem:
            log.warning("an issuer's keys cannot be fetched", issuer=self.issuer.name, cause=problem)
        elif self.problem and not problem:
            log.info("an issuer's keys can be fetched again", issuer=self.issuer.name)
        self._tried_at, self.problem = time.monotonic(), problem
