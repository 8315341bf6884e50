"""Ending live runs from outside."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Sequence

from ..policy.errors import SbxError
from ..store import live_runs
from ..store.live_runs import Run

_GRACE_SECONDS = 5.0
_KILL_SECONDS = 5.0
_LOOK_SECONDS = 0.02


def stop(runs: Sequence[Run]) -> None:
    """Send each command SIGTERM, kill what is left after a grace period, and return once no process of them is left.

    A launcher is killed only as a last resort, since it has the user's terminal to restore.
    """
    for run in runs:
        run.launcher.send(signal.SIGTERM)
        # The user may have suspended it.
        run.launcher.send(signal.SIGCONT)
    _wait(runs, _has_ended, _GRACE_SECONDS)
    # The kernel kills all processes of a sandbox when its first one dies, and that one is gone only after them.
    for run in runs:
        run.first.send(signal.SIGKILL)
    for run in _wait(runs, _has_ended, _KILL_SECONDS):
        run.launcher.send(signal.SIGKILL)
    if left := _wait(runs, _has_ended, _KILL_SECONDS):
        raise SbxError(
            f"the sandbox {left[0].sandbox} does not stop",
            f"end its `sbx run`, process {left[0].launcher.pid}, which may belong to another container",
        )
    # A launcher still has to tidy up, such as by removing a sandbox that was made for this one run.
    _wait(runs, lambda run: not run.launcher.is_alive(), _KILL_SECONDS)


def _has_ended(run: Run) -> bool:
    return not run.first.is_alive() and not live_runs.is_live(run.folder)


def _wait(runs: Sequence[Run], is_done: Callable[[Run], bool], seconds: float) -> list[Run]:
    """Gives the runs that are not done in time."""
    deadline = time.monotonic() + seconds
    while (left := [run for run in runs if not is_done(run)]) and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
    return left
