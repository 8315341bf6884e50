"""Sharing out connections, so that no sandbox, and no flood of silent clients, can use them all."""

from __future__ import annotations

import resource
import time
from collections import Counter
from collections.abc import Callable

from ..policy.model import Decision
from .attempt import Refused

MAX_PER_SANDBOX = 10_000
SILENT_SECONDS = 30


class Seat:
    """One client connection. It waits, under the name of where it came from, until its first request is read."""

    def __init__(self, origin: str, close: Callable[[], object]) -> None:
        self.origin = origin
        self.close = close
        self.since = time.monotonic()
        self.sandbox: str | None = None


class Crowd:
    def __init__(self) -> None:
        # A connection takes two descriptors and a silent client one, so a sandbox leaves a quarter to the others.
        self.share = min(MAX_PER_SANDBOX, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 10)
        self.taken: Counter[str] = Counter()
        self._waiting: dict[str, dict[Seat, None]] = {}

    def enter(self, origin: str, close: Callable[[], object]) -> Seat:
        """Seat a new client. When too many from its origin are silent, the one that has waited longest is closed."""
        seat = Seat(origin, close)
        waiting = self._waiting.setdefault(origin, {})
        waiting[seat] = None
        if len(waiting) > self.share // 2:
            self._evict(next(iter(waiting)))
        return seat

    def claim(self, seat: Seat, sandbox: str) -> None:
        if seat.sandbox is not None:
            return
        if self.taken[sandbox] >= self.share:
            reason = f"the sandbox has {self.share} connections open"
            raise Refused(Decision("deny", "connection-limit", reason, remedy="close some, and try again"), 429)
        self.leave(seat)
        self.taken[sandbox] += 1
        seat.sandbox = sandbox

    def leave(self, seat: Seat) -> None:
        if seat.sandbox is not None:
            self.taken[seat.sandbox] -= 1
            seat.sandbox = None
        elif (waiting := self._waiting.get(seat.origin)) is not None:
            waiting.pop(seat, None)
            if not waiting:
                del self._waiting[seat.origin]

    def close_silent(self, seconds: float = SILENT_SECONDS) -> None:
        oldest = time.monotonic() - seconds
        for seat in [seat for waiting in self._waiting.values() for seat in waiting if seat.since < oldest]:
            self._evict(seat)

    def _evict(self, seat: Seat) -> None:
        self.leave(seat)
        seat.close()
