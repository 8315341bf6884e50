"""Calls in a daemon thread."""

import asyncio
import threading

import pytest

from sbx.system.threads import call_in_thread


def test_the_result_or_the_exception_reaches_the_caller():
    assert call_in_thread(lambda: threading.current_thread().daemon, "test").result(10) is True
    with pytest.raises(ZeroDivisionError):
        call_in_thread(lambda: 1 / 0, "test").result(10)


def test_a_call_may_finish_after_its_caller_gave_up():
    release = threading.Event()
    future = call_in_thread(release.wait, "test")

    async def give_up():
        await asyncio.wait_for(asyncio.wrap_future(future), 0.01)

    with pytest.raises(TimeoutError):
        asyncio.run(give_up())
    release.set()
    assert future.result(10) is True
