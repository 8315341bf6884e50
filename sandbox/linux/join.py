"""`sbx exec`: one more command in a live run.

The sandbox's first process forks it, so it inherits the namespaces, the seccomp filter, the lack of capabilities and
the variables, and no process of the host ever enters the sandbox. Only the command's streams are sent in.
"""

from __future__ import annotations

import marshal
import os
import signal
import socket
import stat
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...policy.errors import SbxError
from ...store import live_runs
from ..supervisor import Supervisor
from ..terminal import PipedTerminal, Terminal, terminal_streams
from . import init

_STREAMS = (0, 1, 2)
# These describe the terminal, which may be of another kind than the one that the run began on.
_TERMINAL_VARIABLES = ("TERM", "COLORTERM", "TERM_PROGRAM")
_CHUNK = 1 << 16


def join(
    run: live_runs.Run, command: Sequence[str], variables: Mapping[str, str], folder: str | None, force_terminal: bool
) -> int:
    """Run the command, and give its exit status or raise `Interrupted`.

    With no `folder` it starts in the current one if the sandbox has that, and else where the run did.
    """
    real_terminals = terminal_streams()
    on_terminal = real_terminals or (list(_STREAMS) if force_terminal else [])
    described = {name: os.environ[name] for name in _TERMINAL_VARIABLES if on_terminal and name in os.environ}
    orders = (list(command), {**described, **variables}, on_terminal, folder, _current_folder())
    with live_runs.connect(run.folder, live_runs.EXEC_SOCKET) as channel:
        ends = _begin(channel, marshal.dumps(orders), [stream for stream in _STREAMS if stream not in on_terminal])
        if len(ends) != (2 if on_terminal else 0) or not all(map(os.isatty, ends)):
            raise SbxError("the sandbox gave no terminal for the command")
        kind = Terminal if real_terminals else PipedTerminal
        supervisor = Supervisor(channel, kind(on_terminal, *ends) if ends else None)
        supervisor.run()
    if interrupt := supervisor.interrupt():
        raise interrupt
    # With no status, the command was killed along with the sandbox.
    return 128 + signal.SIGKILL if supervisor.status is None else supervisor.status


def _begin(channel: socket.socket, orders: bytes, streams: Sequence[int]) -> list[int]:
    """Send the orders and these streams. Gives the two ends of the pseudo-terminal, if the orders ask for one."""
    # A command line may be longer than a message can be.
    with open(os.memfd_create("orders"), "w+b") as file:
        file.write(orders)
        file.seek(0)
        descriptors = [file.fileno(), *(_standard_input() if stream == 0 else stream for stream in streams)]
        try:
            socket.send_fds(channel, [init.GO], descriptors)
            message, ends, _, _ = socket.recv_fds(channel, 1, 2)
        except OSError as error:
            raise live_runs.no_answer(error) from None
    if message != init.READY:
        raise SbxError("the sandbox has ended, or can start no more processes", "sbx ls")
    channel.settimeout(None)
    return ends


def _standard_input() -> int:
    """A file goes through a pipe. Given its descriptor, the sandbox could open it again for writing, through /proc."""
    if not stat.S_ISREG(os.fstat(0).st_mode):
        return 0
    reading, writing = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), open(writing, "wb") as pipe:
            while data := os.read(0, _CHUNK):
                pipe.write(data)

    threading.Thread(target=feed, daemon=True).start()
    return reading


def _current_folder() -> tuple[str, int, int] | None:
    """Its path, device and inode. The sandbox may have another folder of the same path, such as its own /tmp."""
    try:
        found = os.stat(".")
        return os.getcwd(), found.st_dev, found.st_ino
    except (FileNotFoundError, PermissionError):
        return None
