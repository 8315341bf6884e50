"""Process 1 of a sandbox. It starts the command, stands in for its shell, and ends the sandbox when the command ends.

It runs as a script, with nothing of the package, so that it starts fast. Each byte on its channel to the launcher is a
message: a signal's number, or one of the constants below.
"""

from __future__ import annotations

import fcntl
import marshal
import os
import select
import signal
import sys
import termios
from collections.abc import Callable

# To the launcher.
STARTED, STOPPED, WANTS_TERMINAL, INTERRUPTED = b"+", b"z", b"t", b"c"
# From the launcher, once the daemon serves the sandbox.
GO = b"g"

# A terminal sends these to a whole job; the others are meant for one process.
_FOR_THE_JOB = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGCONT)


class Job:
    """The command's process group. As in a shell, it stops if it reads the terminal while not in the `foreground`."""

    def __init__(self, command: list[str], variables: dict[str, str], terminal: int | None, foreground: bool) -> None:
        self._terminal, self._foreground = terminal, foreground
        self.pid = os.fork()
        if self.pid == 0:
            self._become(command, variables)
        self._quietly(os.setpgid, self.pid)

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

    def _become(self, command: list[str], variables: dict[str, str]) -> None:
        os.setpgid(0, 0)
        if self._terminal is not None and self._foreground:
            os.tcsetpgrp(self._terminal, os.getpid())
        for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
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
        command, variables, terminal, foreground = marshal.load(file)
    os.set_inheritable(channel, False)
    os.setsid()
    if terminal is not None:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    if os.read(channel, 1) != GO:
        return 1
    os.write(channel, STARTED)
    job = Job(command, variables, terminal, foreground)
    while True:
        if channel in select.select([channel, woken], [], [])[0]:
            if not (message := os.read(channel, 1)):
                return 1
            job.send(message[0])
            continue
        os.read(woken, 4096)
        while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            pid, status = child
            if pid == job.pid and os.WIFSTOPPED(status):
                os.write(channel, job.on_stop(os.WSTOPSIG(status)))
            elif pid == job.pid:
                if (code := os.waitstatus_to_exitcode(status)) == -signal.SIGINT:
                    os.write(channel, INTERRUPTED)
                return code if code >= 0 else 128 - code


def _report_internal_error(kind: type[BaseException], error: BaseException, _traceback: object) -> None:
    """In place of Python's traceback, whose message may quote a variable. A script must load `frames` by its path."""
    import runpy

    frames = runpy.run_path(os.path.join(os.path.dirname(__file__), "../../system/tracebacks.py"))["frames"]
    print(f"error: internal error in the sandbox ({kind.__name__})", *frames(error), sep="\n  ", file=sys.stderr)


if __name__ == "__main__":
    sys.excepthook = _report_internal_error
    os._exit(main(int(sys.argv[1]), sys.argv[2]))
