"""Process 1 of a sandbox. It starts the command, stands in for its shell, and ends the sandbox when the command ends.

It also forks a copy of itself for each `sbx exec`, which does the same for that command. It runs as a script, with
nothing of the package, so that it starts fast. A message on a channel to the launcher, or to `sbx exec`, is one byte:
a signal's number, or one of the constants below.
"""

from __future__ import annotations

import ctypes
import fcntl
import marshal
import os
import select
import signal
import sys
import termios
from collections.abc import Callable
from contextlib import suppress

# To the launcher. A second byte, the exit status, follows ENDED in the same message.
READY, STOPPED, WANTS_TERMINAL, INTERRUPTED, ENDED = b"+", b"z", b"t", b"c", b"x"
# From the launcher, to start the command. GO_BEHIND starts it in the background of its terminal.
GO, GO_BEHIND = b"g", b"b"

_PR_SET_DUMPABLE = 4

# A terminal sends these to a whole job; the others are meant for one process.
_FOR_THE_JOB = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGCONT)


class Orders:
    """A command, with its variables, the number of a stream that is on its terminal, and the folder to start in."""

    def __init__(self, command: list[str], variables: dict[str, str], terminal: int | None, folder: str) -> None:
        self.command, self.variables, self.terminal, self.folder = command, variables, terminal, folder


class Job:
    """The command's process group. As in a shell, it stops if it reads the terminal while not in the `foreground`."""

    def __init__(self, orders: Orders, *, foreground: bool) -> None:
        self._terminal, self._foreground = orders.terminal, foreground
        self.pid = os.fork()
        if self.pid == 0:
            self._become(orders.command, orders.variables, orders.folder)
        self._quietly(os.setpgid, self.pid)

    def kill(self) -> None:
        self._quietly(os.killpg, signal.SIGKILL)

    def send(self, number: int) -> None:
        self._quietly(os.killpg if number in _FOR_THE_JOB else os.kill, number)

    def on_stop(self, number: int) -> bytes:
        if self._terminal is None or self._foreground or number not in (signal.SIGTTIN, signal.SIGTTOU):
            return STOPPED
        self._foreground = True
        os.tcsetpgrp(self._terminal, self.pid)
        self.send(signal.SIGCONT)
        return WANTS_TERMINAL

    def _quietly(self, call: Callable[[int, int], None], argument: int) -> None:
        try:
            call(self.pid, argument)
        except (ProcessLookupError, PermissionError):
            # The command has ended, or has already made its own group and called exec.
            return

    def _become(self, command: list[str], variables: dict[str, str], folder: str) -> None:
        os.setpgid(0, 0)
        if self._terminal is not None and self._foreground:
            os.tcsetpgrp(self._terminal, os.getpid())
        for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        try:
            os.chdir(folder)
        except OSError as error:
            print(f"error: cannot start in the sandbox's {folder!r}: {error.strerror}", file=sys.stderr)
            os._exit(126)
        try:
            os.execvpe(command[0], command, variables)
        except (FileNotFoundError, ValueError):
            print(f"error: {command[0]!r} was not found in the sandbox", file=sys.stderr)
            remedy = "put it on PATH, or mount its folder with --workspace PATH:ro"
            print("  try:", "sbx run -- sh -c 'A SHELL LINE'" if " " in command[0] else remedy, file=sys.stderr)
            os._exit(127)
        except OSError as error:
            print(f"error: {command[0]!r} cannot be run: {error.strerror}", file=sys.stderr)
            os._exit(126)


def main(channel: int, orders: str) -> int:
    with open(orders, "rb") as file:
        command, variables, terminal, joiners = marshal.load(file)
    # The sandbox's processes are the same user as this one, and could otherwise trace it or take its descriptors.
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0)) != 0:
        raise PermissionError
    for descriptor in (channel, joiners):
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.write(channel, READY)
    return _lead(channel, Orders(command, variables, terminal, os.getcwd()), joiners)


def _lead(channel: int, orders: Orders, joiners: int | None = None) -> int:
    """Run a command in a new session, and give its exit status. `joiners` is the socket that `sbx exec` connects to."""
    os.setsid()
    if orders.terminal is not None:
        fcntl.ioctl(orders.terminal, termios.TIOCSCTTY, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    if (go := _receive(channel)) not in (GO, GO_BEHIND):
        return 1
    job = Job(orders, foreground=go == GO)
    while True:
        readable = select.select([one for one in (channel, woken, joiners) if one is not None], [], [])[0]
        if channel in readable:
            if not (message := _receive(channel)):
                job.kill()
                return 1
            job.send(message[0])
        if joiners is not None and joiners in readable:
            _admit(joiners, orders, channel)
        if woken in readable:
            os.read(woken, 4096)
            if (status := _reap(job, channel)) is not None:
                return status


def _receive(channel: int) -> bytes:
    try:
        return os.read(channel, 1)
    except ConnectionError:
        return b""


def _tell(channel: int, message: bytes) -> None:
    # The other end may have just been killed, which `_receive` will notice.
    with suppress(ConnectionError):
        os.write(channel, message)


def _reap(job: Job, channel: int) -> int | None:
    """Collect the children that have ended or stopped. Gives the exit status if the command is among the ended."""
    while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
        pid, status = child
        if pid == job.pid and os.WIFSTOPPED(status):
            _tell(channel, job.on_stop(os.WSTOPSIG(status)))
        elif pid == job.pid:
            if (code := os.waitstatus_to_exitcode(status)) == -signal.SIGINT:
                _tell(channel, INTERRUPTED)
            return code if code >= 0 else 128 - code
    return None


def _admit(joiners: int, first: Orders, launcher: int) -> None:
    """Fork for one `sbx exec`. If the system has no process to spare, that is hung up on, and says so."""
    # Imported here, as most runs are never joined.
    import socket

    with socket.socket(fileno=os.dup(joiners)) as listener:
        connection, _ = listener.accept()
    with connection, suppress(BlockingIOError):
        if os.fork() != 0:
            return
        try:
            os.close(joiners)
            os.close(launcher)
            _, descriptors, _, _ = socket.recv_fds(connection, 1, 4)
            orders, ends = _prepare(first, *descriptors)
            socket.send_fds(connection, [READY], ends)
            for descriptor in ends:
                os.close(descriptor)
            _tell(connection.fileno(), ENDED + bytes([_lead(connection.fileno(), orders)]))
        finally:
            # Whatever went wrong, this copy must not go on as process 1. `sbx exec` reports the hang-up.
            os._exit(0)


def _prepare(first: Orders, orders: int, *given: int) -> tuple[Orders, list[int]]:
    """Take on the streams of an `sbx exec`, as `join.py` sends them. Gives its orders, and the ends of its terminal.

    The terminal is made in here, so that programs can find it by name in /dev/pts.
    """
    with open(orders, "rb") as file:
        command, variables, on_terminal, asked_folder, callers = marshal.load(file)
    ends = list(os.openpty()) if on_terminal else []
    for stream in on_terminal:
        os.dup2(ends[-1], stream)
    for stream, descriptor in zip(sorted({0, 1, 2} - set(on_terminal)), given, strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    start = callers[0] if callers and _is_same_folder(*callers) else first.folder
    folder = os.path.normpath(os.path.join(start, asked_folder or ""))
    terminal = on_terminal[0] if on_terminal else None
    return Orders(command, {**first.variables, "PWD": folder, **variables}, terminal, folder), ends


def _is_same_folder(path: str, device: int, inode: int) -> bool:
    if not os.path.isdir(path):
        return False
    found = os.stat(path)
    return (found.st_dev, found.st_ino) == (device, inode)


def _report_internal_error(kind: type[BaseException], error: BaseException, _traceback: object) -> None:
    """In place of Python's traceback, whose message may quote a variable. A script must load `frames` by its path."""
    import runpy

    frames = runpy.run_path(os.path.join(os.path.dirname(__file__), "../../system/tracebacks.py"))["frames"]
    print(f"error: internal error in the sandbox ({kind.__name__})", *frames(error), sep="\n  ", file=sys.stderr)


if __name__ == "__main__":
    sys.excepthook = _report_internal_error
    os._exit(main(int(sys.argv[1]), sys.argv[2]))
