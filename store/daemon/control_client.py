"""Talking to the running daemon: a line of JSON each way, over a Unix socket in the private state folder."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...policy.errors import SbxError
from ...system.process_state import is_suspended
from . import info as daemon_info

_MAX_SOCKET_PATH = 100
# For a question that costs the daemon no work.
_QUICK_SECONDS = 5
# How often a caller that is kept waiting looks whether the daemon is suspended.
_LOOK_SECONDS = 0.25


@contextmanager
def socket_path(path: str) -> Iterator[str]:
    """A name for a Unix socket that fits the system's small limit, however deep its folder lies."""
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        yield path
        return
    if not os.path.isdir("/proc/self/fd"):
        raise SbxError(f"the path {path} is too long for a socket", "set SBX_HOME to a shorter path")
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


def control_path() -> str:
    return daemon_info.run_path("control.sock")


@contextmanager
def held_call(request: dict[str, Any], fds: Sequence[int] = (), timeout: float = 20) -> Iterator[dict[str, Any]]:
    """Make a request, whose `op` names the handler. What the daemon set up for it lasts until the block ends."""
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(timeout)
        try:
            with socket_path(control_path()) as path:
                sock.connect(path)
            socket.send_fds(sock, [json.dumps(request).encode() + b"\n"], fds)
            _wait_for_answer(sock, timeout)
            with sock.makefile("rb") as lines:
                answer = json.loads(lines.readline())
        except TimeoutError:
            raise _no_answer(f"it has been silent for {timeout:g} s") from None
        except OSError as error:
            raise _no_answer(error.strerror or str(error)) from None
        except ValueError:
            raise _no_answer("it closed the connection") from None
        if "error" in answer:
            raise SbxError(answer["error"], answer["remedy"])
        yield answer


def call(request: dict[str, Any]) -> dict[str, Any]:
    """Ask a question that the daemon can answer at once."""
    with held_call(request, timeout=_QUICK_SECONDS) as answer:
        return answer


def refuse_if_suspended() -> None:
    if (info := daemon_info.read()) and is_suspended(info.pid):
        raise SbxError(
            f"the daemon (pid {info.pid}) is suspended, as by Ctrl-Z or SIGSTOP, and takes no new connection",
            f"kill -CONT {info.pid}, or sbx daemon stop",
        )


def _wait_for_answer(sock: socket.socket, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    sock.settimeout(_LOOK_SECONDS)
    while time.monotonic() < deadline:
        try:
            sock.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            refuse_if_suspended()
        else:
            sock.settimeout(timeout)
            return
    raise TimeoutError


def _no_answer(cause: str) -> SbxError:
    # Once a suspended daemon's queue of callers is full, a connection fails at once.
    refuse_if_suspended()
    if (info := daemon_info.read()) is None:
        return SbxError(f"the daemon does not answer: {cause}", "sbx daemon start -d")
    restart = f"if it stays so, start it again with the same options: kill -9 {info.pid}; sbx daemon start -d"
    return SbxError(f"the daemon does not answer: {cause}", restart)
