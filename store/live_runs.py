"""The runs of `sbx run` that are live now, and how other processes of the host reach them.

Each run has a folder in the private state folder, which no sandbox can see. It holds the run's record and two sockets:
one that starts commands inside, and one that forwards ports. The launcher keeps the folder locked. The system frees the
lock however the launcher dies, so a folder that is left behind never counts as a run.
"""

from __future__ import annotations

import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ..policy.errors import SbxError
from ..system.processes import Process
from . import files, paths
from .daemon.control_client import socket_path
from .state_files import StateFormat, field

EXEC_SOCKET, PORTS_SOCKET = "exec.sock", "ports.sock"
MAX_MESSAGE = 1 << 17

_RECORD = "run.json"
_FORMAT = StateFormat("record of a run", 1, "end that `sbx run`")
_ANSWER_SECONDS = 10


class Run(NamedTuple):
    """One live `sbx run`. People know it by its launcher's process ID. `first` is the sandbox's process 1."""

    sandbox: str
    folder: str
    program: str
    started_at: float
    launcher: Process
    first: Process


@contextmanager
def new_folder() -> Iterator[str]:
    """The folder of a run that is starting. It is locked until the block ends, and then removed."""
    with files.locked(_root()):
        for other in files.listing(_root(), ""):
            if not is_live(other):
                _remove(other)
        folder = files.make_private(os.path.join(_root(), os.urandom(6).hex()))
        lock = os.open(folder, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        _remove(folder)
        os.close(lock)


def announce(folder: str, sandbox: str, program: str, first_pid: int) -> None:
    """Have this process's run listed from now on."""
    processes = {"launcher": Process.of(os.getpid()), "first": Process.of(first_pid)}
    record = {"sandbox": sandbox, "program": program, "started_at": time.time(), **processes}
    _FORMAT.save(os.path.join(folder, _RECORD), record)


def is_live(folder: str) -> bool:
    try:
        lock = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(lock)
    return False


def load_all() -> list[Run]:
    """Every live run, the oldest first."""
    found = (_load(folder) for folder in files.listing(_root(), "") if is_live(folder))
    return sorted(filter(None, found), key=lambda run: run.started_at)


def of_sandbox(name: str) -> list[Run]:
    return [run for run in load_all() if run.sandbox == name]


def listen(folder: str, name: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with socket_path(os.path.join(folder, name)) as path:
        sock.bind(path)
    sock.listen(socket.SOMAXCONN)
    return sock


def connect(folder: str, name: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    sock.settimeout(_ANSWER_SECONDS)
    try:
        with socket_path(os.path.join(folder, name)) as path:
            sock.connect(path)
    except OSError as error:
        sock.close()
        raise no_answer(error) from None
    return sock


def ask_forwarder(
    folder: str, request: dict[str, Any], sockets: Sequence[socket.socket] = ()
) -> tuple[dict[str, Any], list[socket.socket]]:
    """Make one request of `sandbox/linux/forwarder.py`. Gives its answer, and the sockets that came with that."""
    with connect(folder, PORTS_SOCKET) as forwarder:
        try:
            socket.send_fds(forwarder, [json.dumps(request).encode()], [sock.fileno() for sock in sockets])
            message, descriptors, _, _ = socket.recv_fds(forwarder, MAX_MESSAGE, 1)
        except OSError as error:
            raise no_answer(error) from None
    if not message:
        raise no_answer(ConnectionResetError())
    answer = json.loads(message)
    if "error" in answer:
        raise SbxError(answer["error"], answer["remedy"])
    return answer, [socket.socket(fileno=descriptor) for descriptor in descriptors]


class RunEnded(SbxError):
    """A run that was live a moment ago has ended."""


def no_answer(error: OSError) -> SbxError:
    if isinstance(error, ConnectionError | FileNotFoundError):
        return RunEnded("the sandbox has just ended", "sbx ls")
    return SbxError(f"the sandbox does not answer: {error.strerror or error}", "sbx ls")


def _load(folder: str) -> Run | None:
    def build(stored: dict[str, Any]) -> Run:
        launcher, first = (Process(*map(int, field(stored, key, list))) for key in ("launcher", "first"))
        sandbox, program = field(stored, "sandbox", str), field(stored, "program", str)
        return Run(sandbox, folder, program, field(stored, "started_at", float), launcher, first)

    return _FORMAT.load_if_present(os.path.join(folder, _RECORD), build)


def _remove(folder: str) -> None:
    # The state folder may have been deleted during the run, and a run that is ending removes its own folder.
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            os.unlink(os.path.join(folder, name))
        os.rmdir(folder)


def _root() -> str:
    return paths.state_path("run", "live")
