"""Cleaning up after a process, even one that is killed outright."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .failures import explain


@contextmanager
def afterwards(clean: Callable[[], None]) -> Iterator[None]:
    """Call `clean` when the block ends. If this process dies first, a child that waits for that calls it."""
    alive, held = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.setsid()
            os.close(held)
            # The child keeps stdout and stderr open, so a caller that reads them to the end waits for the cleaning.
            # The pipe gives a byte if the parent has cleaned up, and nothing if it died.
            if not os.read(alive, 1):
                clean()
        except Exception as error:
            print(f"error: {explain(error, 'the sandbox could not be removed')}", file=sys.stderr, flush=True)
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
