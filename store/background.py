"""Loads that take long, done off the thread that serves."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from ..system.threads import call_in_thread
from .watched import StillLoading

T = TypeVar("T")

# A load that finds all that it needs in memory ends within this, and so holds from the request that noticed the change.
_QUICK_SECONDS = 0.02
# By this time after a load, all that is open has been judged by the new policy.
_COLLECT_SECONDS = 1


class Background:
    """The loads that are under way, at most one for each file. Their threads only wait: for a disk, or a process."""

    def __init__(self) -> None:
        self._loads: dict[str, tuple[object, Future[Any]]] = {}
        self._collector: threading.Timer | None = None

    def result(self, path: str, version: object, load: Callable[[], T]) -> T:
        """What `load` gave or raised for this version of a file. Until then, each call raises `StillLoading`."""
        if path in self._loads:
            loaded_version, future = self._loads[path]
            if future.done() and loaded_version != version:
                del self._loads[path]
        if path not in self._loads:
            is_alone = not self._loads
            self._loads[path] = version, call_in_thread(load, "policy")
            wait([self._loads[path][1]], _QUICK_SECONDS if is_alone else 0)
        loaded_version, future = self._loads[path]
        if not future.done() or loaded_version != version:
            raise StillLoading
        del self._loads[path]
        self._collect_soon()
        found: T = future.result()
        return found

    def _collect_soon(self) -> None:
        """Closed connections leave cycles that may hold the replaced list, and an idle program never frees those."""
        if not (self._collector and self._collector.is_alive()):
            self._collector = threading.Timer(_COLLECT_SECONDS, gc.collect)
            self._collector.daemon = True
            self._collector.start()

    def keep_only(self, paths: Collection[str]) -> None:
        """Let go of the loads of files that are gone, or no longer large."""
        self._loads = {path: load for path, load in self._loads.items() if path in paths}
