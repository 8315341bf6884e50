"""The daemon's way to the values of secrets: read off the event loop, once for all who wait, and then remembered."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import NamedTuple

from ..policy.errors import SbxError
from . import backends
from .index import check_value
from .model import Secret, SecretIndex
from .registry import kind_of

UNAVAILABLE = "secret-unavailable"

# Longer than a command may take. A keyring that waits to be unlocked may never answer.
WAIT_SECONDS = backends.COMMAND_SECONDS + 5
# A failure is remembered this long, so that a sandbox cannot have a command run as fast as it can send.
RETRY_SECONDS = 1.0
# A value that expires is read again this long beforehand.
EXPIRY_MARGIN_SECONDS = 300
# Within that margin, it is read again no more often than this.
NEAR_EXPIRY_SECONDS = 30


class _Outcome(NamedTuple):
    """The result of reading a value, and the Unix time until which it is reused."""

    value: str
    error: SbxError | None
    good_until: float
    read_at: float


class SecretCache:
    """The values that the daemon has read, by the id of their secret."""

    def __init__(self) -> None:
        self._outcomes: dict[str, asyncio.Future[_Outcome]] = {}

    async def value(self, secret: Secret) -> str:
        """The secret's value. Raises an `SbxError` that is safe to show to the sandbox."""
        outcome = self._outcomes.get(secret.id)
        if outcome is None or (outcome.done() and outcome.result().good_until <= time.time()):
            future: Future[_Outcome] = Future()
            # Not the loop's executor, which would keep the daemon from stopping while a keyring hangs.
            threading.Thread(target=lambda: future.set_result(_read(secret)), name="secret", daemon=True).start()
            outcome = self._outcomes[secret.id] = asyncio.wrap_future(future)
        try:
            if not outcome.done():
                await asyncio.wait_for(asyncio.shield(outcome), WAIT_SECONDS)
        except TimeoutError:
            raise SbxError(f"the keyring did not answer in {WAIT_SECONDS} seconds", "unlock the keyring") from None
        value, error, *_ = outcome.result()
        if error:
            raise SbxError(str(error), error.remedy)
        return value

    def note_rejection(self, used: Iterable[Secret]) -> None:
        """An origin has answered 401. A sandbox can bring that about, so a value that was just read is kept."""
        for secret in used:
            kind, outcome = kind_of(secret), self._outcomes.get(secret.id)
            is_renewable = kind.renews_when_rejected and kind.is_renewed(secret)
            if is_renewable and outcome and outcome.done() and outcome.result().read_at + RETRY_SECONDS < time.time():
                del self._outcomes[secret.id]

    def keep_only(self, index: SecretIndex) -> None:
        """Forget the values of secrets that were replaced or removed."""
        current = {secret.id for secret in index.secrets}
        self._outcomes = {key: outcome for key, outcome in self._outcomes.items() if key in current}


def _read(secret: Secret) -> _Outcome:
    try:
        kind = kind_of(secret)
        kind.load_libraries()
        stored = backends.run(secret.command) if secret.command else backends.read(secret.id, secret.storage)
        value = kind.resolve(secret, stored)
        good_until = time.time() + secret.refresh if kind.is_renewed(secret) else math.inf
        if (expires := check_value(secret, value)) is not None:
            renew_at = max(expires - EXPIRY_MARGIN_SECONDS, time.time() + NEAR_EXPIRY_SECONDS)
            good_until = min(good_until, renew_at, expires)
        return _Outcome(value, None, good_until, time.time())
    except Exception as error:
        shown = error if isinstance(error, SbxError) else SbxError(f"reading it gave {type(error).__name__}")
        return _Outcome("", shown, time.time() + RETRY_SECONDS, time.time())
