"""The pool of threads for calls that may hang."""

import asyncio
import threading

import pytest

from sbx.system import workers
from support.waiting import eventually


def test_a_thread_is_used_again_and_ends_when_idle(monkeypatch):
    async def twice(pool):
        return [await pool.run(threading.current_thread) for _ in range(2)]

    monkeypatch.setattr(workers, "IDLE_SECONDS", 1)
    pool = workers.Workers("test")
    first, second = asyncio.run(twice(pool))
    assert first is second and first.daemon
    eventually(lambda: not first.is_alive())
    assert first not in asyncio.run(twice(pool))


def test_calls_that_hang_hold_up_no_other_and_errors_come_back():
    release, pool = threading.Event(), workers.Workers("test")

    async def main():
        await pool.run(int)
        hanging = [pool.run(release.wait) for _ in range(20)]
        assert await pool.run(lambda: 7) == 7
        with pytest.raises(ZeroDivisionError):
            await pool.run(lambda: 1 / 0)
        hanging.pop().cancel()
        release.set()
        assert await asyncio.gather(*hanging) == [True] * 19

    asyncio.run(main())
