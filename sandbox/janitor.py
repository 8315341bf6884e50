"""Cleaning up after a process, even one that is killed outright."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def afterwards(clean: Callable[[], None]) -> Iterator[None]:
    """Call `clean` when the block ends. If this process dies first, a child that waits for that calls it."""
    alive, held = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.setsid()
            os.close(held)
            # Whoever reads our output waits until every copy of it is closed, and so sees the cleaning done.
            if not os.read(alive, 1):
                clean()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        try:
            clean()
        finally:
            os.write(held, b"x")
            os.waitpid(pid, 0)
