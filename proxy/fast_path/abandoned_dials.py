"""Giving up the dial for a client that has left. Nothing reads a client's socket while its origin is dialled."""

from __future__ import annotations

import asyncio
import select
import socket
import time
from typing import Any

from ...egress.attempt import Attempt, Unreachable
from ...egress.gate import EgressGate

# A dial is left alone for this long, as a client may have sent all that it has and closed only its half.
PATIENCE_SECONDS = 1.0

# Only Linux reports a FIN that lies behind unread bytes.
_HUNG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)


class WatchedDials:
    """The dials in progress. They share one timer, so that a quick dial costs next to nothing."""

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate
        self._dials: dict[asyncio.Task[Any], tuple[Attempt, socket.socket]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def open_tunnel(self, attempt: Attempt, client: socket.socket) -> None:
        """Have the gate judge and connect a tunnel. `Unreachable` if the client leaves first."""
        task = asyncio.current_task()
        assert task
        self._dials[task] = attempt, client
        self._timer = self._timer or task.get_loop().call_later(PATIENCE_SECONDS, self._sweep)
        try:
            await self._gate.open_tunnel(attempt)
        except asyncio.CancelledError:
            was_cancelled_here = task not in self._dials
            if was_cancelled_here and not task.uncancel():
                raise Unreachable("the client left before the origin answered") from None
            raise
        finally:
            self._dials.pop(task, None)

    def _sweep(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._sweep) if self._dials else None
        poll, tasks = select.poll(), {}
        for task, (attempt, client) in self._dials.items():
            if time.monotonic() - attempt.began >= PATIENCE_SECONDS:
                poll.register(client, _HUNG_UP)
                tasks[client.fileno()] = task
        for descriptor, _ in poll.poll(0):
            del self._dials[tasks[descriptor]]
            tasks[descriptor].cancel()
