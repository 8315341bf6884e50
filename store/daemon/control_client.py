"""Talking to the running daemon: a line of JSON each way, over a Unix socket in the private state folder."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...policy.errors import SbxError
from . import info as daemon_info

_MAX_SOCKET_PATH = 100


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
            with sock.makefile("rb") as lines:
                answer = json.loads(lines.readline())
        except OSError as error:
            raise SbxError(f"the daemon does not answer: {error.strerror or error}", "sbx daemon status") from None
        except ValueError:
            raise SbxError("the daemon does not answer: it closed the connection", "sbx daemon status") from None
        if "error" in answer:
            raise SbxError(answer["error"], answer["remedy"])
        yield answer


def call(request: dict[str, Any]) -> dict[str, Any]:
    with held_call(request) as answer:
        return answer
