"""A pseudo-terminal between the sandbox and the user's terminal, which the sandbox never holds.

So it cannot push keys to the user's shell, read them while it is suspended, or leave the terminal in a strange mode.
"""

from __future__ import annotations

import errno
import fcntl
import os
import select
import stat
import termios
import tty
from contextlib import suppress
from typing import Any

from ..system.os_errors import ignoring

_CHUNK = 65536
_USUAL_SIZE = (24, 80)
# What a terminal gives once it has hung up, or when it was opened for the other direction only.
_UNUSABLE = (errno.EIO, errno.ENXIO, errno.ENOTTY, errno.EBADF)


def terminal_streams() -> list[int]:
    return [stream for stream in (0, 1, 2) if os.isatty(stream)]


class Terminal:
    """The sandbox's pseudo-terminal, and the copying between it and the user's terminal.

    `streams` are those of stdin, stdout and stderr that are a terminal; the others go to the command as they are. The
    keyboard is `wanted` if the command is to get the keys, and `held` while it is in raw mode for that.
    """

    def __init__(self, streams: list[int], master: int, slave: int) -> None:
        self.streams = streams
        self.master, self.slave = master, slave
        # In a pipeline the keys may be meant for another program, so they are taken only once the command asks.
        output = os.fstat(1).st_mode
        self.wanted = 0 in streams and not (stat.S_ISFIFO(output) or stat.S_ISSOCK(output))
        self.keyboard = streams[0]
        self.unsent = b""
        self.saw_interrupt = False
        self._screen = streams[-1]
        self._saved: list[Any] | None = None
        os.set_blocking(self.master, False)
        if os.isatty(self.keyboard) and self._in_foreground():
            termios.tcsetattr(self.slave, termios.TCSANOW, termios.tcgetattr(self.keyboard))
        self.resize()

    @classmethod
    def open(cls) -> Terminal | None:
        streams = terminal_streams()
        return cls(streams, *os.openpty()) if streams else None

    @property
    def held(self) -> bool:
        return self._saved is not None

    def replace_streams(self) -> None:
        """For the process that will become the sandbox."""
        for stream in self.streams:
            os.dup2(self.slave, stream)

    def take(self) -> None:
        """Pass every key on untouched, if the command wants them and this job is in the foreground."""
        if self.wanted and not self.held and self._in_foreground():
            with suppress(termios.error):
                self._saved = before = termios.tcgetattr(self.keyboard)
                tty.setraw(self.keyboard, termios.TCSADRAIN)
                if 1 not in self.streams:
                    # The next program in a pipeline writes to the screen too, and needs its line ends mended.
                    mode = termios.tcgetattr(self.keyboard)
                    mode[tty.OFLAG] = before[tty.OFLAG]
                    termios.tcsetattr(self.keyboard, termios.TCSADRAIN, mode)
            self.resize()

    def release(self) -> None:
        if self._saved is not None and self._in_foreground():
            with suppress(termios.error):
                termios.tcsetattr(self.keyboard, termios.TCSADRAIN, self._saved)
        self._saved = None

    def resize(self) -> None:
        with ignoring(*_UNUSABLE):
            fcntl.ioctl(self.master, termios.TIOCSWINSZ, fcntl.ioctl(self.keyboard, termios.TIOCGWINSZ, bytes(8)))

    def read_keys(self) -> None:
        try:
            self.unsent = os.read(self.keyboard, _CHUNK)
        except BlockingIOError:
            return
        except OSError as error:
            if error.errno not in _UNUSABLE:
                raise
            self.unsent = b""
        if self._saved and self._saved[tty.CC][termios.VINTR] in self.unsent:
            self.saw_interrupt = True
        if not self.unsent:
            self.wanted = False
            self.release()

    def send_keys(self) -> None:
        with suppress(BlockingIOError):
            self.unsent = self.unsent[os.write(self.master, self.unsent) :]

    def show_output(self) -> bool:
        """Copy what the command wrote, and say whether there was any."""
        try:
            data = os.read(self.master, _CHUNK)
        except OSError as error:
            # There is no output yet, or the sandbox has closed its end.
            if error.errno in (errno.EAGAIN, errno.EIO):
                return False
            raise
        if self._wants_bare_line_ends:
            data = data.replace(b"\r\n", b"\n")
        # A terminal that has hung up takes nothing, and the command hears of that by SIGHUP.
        with ignoring(*_UNUSABLE):
            while data:
                select.select([], [self._screen], [])
                with suppress(BlockingIOError):
                    data = data[os.write(self._screen, data) :]
        return True

    @property
    def _wants_bare_line_ends(self) -> bool:
        """Unless it is in raw mode, the user's terminal adds a carriage return of its own."""
        return not (self.held and 1 in self.streams)

    def _in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self.keyboard) == os.getpgrp()
        except OSError as error:
            if error.errno not in _UNUSABLE:
                raise
            # Not the controlling terminal, so job control does not apply.
            return True


class PipedTerminal(Terminal):
    """A pseudo-terminal for a caller that has no terminal: stdin is typed into it, and its screen goes to stdout."""

    def __init__(self, streams: list[int], master: int, slave: int) -> None:
        super().__init__(streams, master, slave)
        self.wanted, self._screen = True, 1
        termios.tcsetwinsize(master, _USUAL_SIZE)

    @property
    def held(self) -> bool:
        return self.wanted

    def take(self) -> None:
        """There is no keyboard to put in raw mode."""

    def read_keys(self) -> None:
        super().read_keys()
        if not self.wanted:
            # The first Ctrl-D may only end a line that has no line break.
            self.unsent = termios.tcgetattr(self.master)[tty.CC][termios.VEOF] * 2

    @property
    def _wants_bare_line_ends(self) -> bool:
        return True
