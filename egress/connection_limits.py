"""Sharing out connections, so that no sandbox, and no flood of silent clients, can use them all."""

from __future__ import annotations

import resource
import time
from collections import Counter
from collections.abc import Callable

from ..policy.model import built_in_refusal
from .attempt import Refused

MAX_PER_SANDBOX = 10_000
SILENT_SECONDS = 30


class Slot:
    """One client connection in the limiter. It counts against its `source` until a request names its `sandbox`."""

    def __init__(self, source: str, close: Callable[[], object]) -> None:
        self.source = source
        self.close = close
        self.since = time.monotonic()
        self.sandbox: str | None = None
        # How many connections it counts as: one for each socket to an origin that it holds, and at least one.
        self.size = 1


class ConnectionLimiter:
    """The count of each sandbox's connections, and the queue of clients that have not yet said who they are.

    A client `enter`s as silent. Its first request names the sandbox, which then `claim`s the slot.
    """

    def __init__(self) -> None:
        # A connection takes two descriptors, and half as many silent clients take one each. So with a limit of 30%
        # of the descriptors, one sandbox holds at most 75% of them.
        self.limit = min(MAX_PER_SANDBOX, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 10)
        self.taken: Counter[str] = Counter()
        self._waiting: dict[str, dict[Slot, None]] = {}

    @property
    def open(self) -> int:
        """All connections, the silent ones too."""
        return self.taken.total() + sum(map(len, self._waiting.values()))

    def enter(self, source: str, close: Callable[[], object]) -> Slot:
        """Give a new client a slot. When too many from its source are silent, the oldest is closed."""
        slot = Slot(source, close)
        waiting = self._waiting.setdefault(source, {})
        waiting[slot] = None
        if len(waiting) > self.limit // 2:
            self._evict(next(iter(waiting)))
        return slot

    def claim(self, slot: Slot, sandbox: str) -> None:
        if slot.sandbox is not None:
            return
        self._require_room(sandbox, slot.size)
        self.leave(slot)
        self.taken[sandbox] += slot.size
        slot.sandbox = sandbox

    def resize(self, slot: Slot, size: int) -> None:
        """Have a slot count as `size` connections. Only growing can be refused."""
        if slot.sandbox is not None:
            if size > slot.size:
                self._require_room(slot.sandbox, size - slot.size)
            self.taken[slot.sandbox] += size - slot.size
        slot.size = size

    def leave(self, slot: Slot) -> None:
        if slot.sandbox is not None:
            self.taken[slot.sandbox] -= slot.size
            slot.sandbox = None
        elif (waiting := self._waiting.get(slot.source)) is not None:
            waiting.pop(slot, None)
            if not waiting:
                del self._waiting[slot.source]

    def close_silent(self, seconds: float = SILENT_SECONDS) -> None:
        oldest = time.monotonic() - seconds
        for slot in [slot for waiting in self._waiting.values() for slot in waiting if slot.since < oldest]:
            self._evict(slot)

    def _require_room(self, sandbox: str, more: int) -> None:
        if self.taken[sandbox] + more > self.limit:
            reason = f"the sandbox has {self.limit} connections open"
            raise Refused(built_in_refusal("connection-limit", reason, remedy="close some, and try again"), 429)

    def _evict(self, slot: Slot) -> None:
        self.leave(slot)
        slot.close()
