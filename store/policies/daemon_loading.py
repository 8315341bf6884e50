"""Waiting for a running daemon, which goes on with the previous version of a large file while it reads the new one."""

from __future__ import annotations

import os
import time

from ...policy.errors import SbxError
from ..daemon import control_client
from ..daemon import info as daemon_info

_POLL_SECONDS = 0.02


def wait_for_change(path: str) -> None:
    """Return once the daemon has taken in the file, or the bundle, that was just saved at this path."""
    try:
        while os.path.realpath(path) in map(os.path.realpath, _loading()):
            time.sleep(_POLL_SECONDS)
    except SbxError as error:
        raise SbxError(f"the change is saved, but may not hold yet, as {error}", error.remedy) from None


def wait_for_all() -> None:
    """Return once the daemon has taken in each file that it is reading now."""
    waiting = set(_loading())
    while waiting:
        time.sleep(_POLL_SECONDS)
        waiting.intersection_update(_loading())


def _loading() -> list[str]:
    """The files whose change the daemon does not have yet. One that starts later reads them all before it serves."""
    if daemon_info.read():
        try:
            return list(control_client.call({"op": "status"}).get("policy_loading", ()))
        except SbxError:
            if daemon_info.read():
                raise
    return []
