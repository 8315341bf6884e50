"""Threads for short calls that may hang, such as name lookups, which are kept for a while to serve the next."""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 30.0


class Workers:
    """A pool of daemon threads with no limit, so that no call waits behind one that hangs, and nor does the exit."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        # The threads that are free, less the calls in the queue.
        self._spare = 0

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if not self._take_spare():
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
        self._calls.put((call, future))
        return future

    def _take_spare(self) -> bool:
        with self._lock:
            if not self._spare:
                return False
            self._spare -= 1
            return True

    def _work(self) -> None:
        while True:
            try:
                call, future = self._calls.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                # With none to spare, a call that counts on this thread is about to arrive.
                if self._take_spare():
                    return
                continue
            result, failure = None, None
            try:
                result = call()
            except Exception as error:
                failure = error
            with self._lock:
                self._spare += 1
            # The loop may have closed while the call hung.
            with suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(_settle, future, result, failure)


def _settle(future: asyncio.Future[Any], result: object, failure: Exception | None) -> None:
    if future.cancelled():
        return
    if failure:
        future.set_exception(failure)
    else:
        future.set_result(result)
