"""Running a call that cannot be interrupted, such as a name lookup or a keyring read, without being held up by it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def call_in_thread(call: Callable[[], T], name: str) -> Future[T]:
    """Start `call` in a daemon thread, and give the future of its result or exception.

    Wait with `future.result(timeout)` or `await asyncio.wrap_future(future)`. A pool will not do: Python waits for a
    pool's threads when it exits, so one call that hangs would keep the program from ending.
    """
    future: Future[T] = Future()
    # A running future cannot be cancelled, so the thread can set it even after the caller has given up.
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
