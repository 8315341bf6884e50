"""Starting the daemon in the background, and stopping it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...policy.errors import SbxError
from .. import files, paths
from . import info as daemon_info
from . import last_start
from .info import DaemonInfo

_START_SECONDS = 60
_STOP_SECONDS = 30
_MAX_OUTPUT = 5 << 20


def start(arguments: Sequence[str] = (), environment: Mapping[str, str] | None = None) -> DaemonInfo:
    """Run `sbx daemon start ARGUMENTS` detached, and wait until a daemon is ready: this one, or one that beat it."""
    files.make_private(paths.state_dir())
    path = daemon_info.output_path()
    if files.size(path) > _MAX_OUTPUT:
        os.replace(path, f"{path}.1")
    # The caller has asked the package managers, and can tell the user what they said.
    variables = {**os.environ, "SBX_PACKAGE_MANAGERS": "", **(environment or {})}
    if variables.get("SBX_HOME"):
        variables["SBX_HOME"] = paths.state_dir()
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+", errors="replace") as output:
        begins_at = output.tell()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sbx", "daemon", "start", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=output,
            cwd="/",
            env=variables,
            start_new_session=True,
        )
        deadline = time.monotonic() + _START_SECONDS
        while (info := daemon_info.read()) is None:
            if process.poll() is not None and not daemon_info.is_running():
                output.seek(begins_at)
                raise _failure(output.read().splitlines(), path)
            if time.monotonic() > deadline:
                process.terminate()
                raise SbxError(f"the daemon was not ready after {_START_SECONDS} s", f"read {path}")
            time.sleep(0.02)
    return info


def stop() -> bool:
    """Stop the daemon and wait until its log is written. False if none was running; a killed one is then forgotten."""
    seconds = _STOP_SECONDS + _drain_seconds()
    deadline, signalled = time.monotonic() + seconds, False
    while daemon_info.is_running():
        if not signalled and (info := daemon_info.read()):
            signalled = True
            with suppress(ProcessLookupError):
                os.kill(info.pid, signal.SIGTERM)
                # A suspended daemon would not act on that until it was resumed.
                os.kill(info.pid, signal.SIGCONT)
        if time.monotonic() > deadline:
            remedy = f"kill -9 {stuck.pid}" if (stuck := daemon_info.read()) else ""
            raise SbxError(f"the daemon has not stopped after {seconds:.0f} s", remedy)
        time.sleep(0.02)
    if not signalled:
        last_start.forget()
    return signalled


def _drain_seconds() -> float:
    """A record that does not load must not keep the daemon from being stopped."""
    with suppress(SbxError):
        if started := last_start.load():
            return started.drain_seconds
    return 0.0


def _failure(lines: Sequence[str], path: str) -> SbxError:
    said = {label.strip(): text for label, _, text in (line.partition(": ") for line in lines)}
    return SbxError(said.get("error", "the daemon did not start"), said.get("try", f"read {path}"))
