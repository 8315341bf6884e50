"""Running a command on a terminal of a given width."""

import fcntl
import os
import pty
import re
import struct
import termios
from contextlib import suppress

from .programs import BIN, Process


def on_terminal(sbx, *arguments, columns=80, env=None):
    """All that `sbx` prints, escape sequences included."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {**sbx.env, "TERM": "xterm-256color", **(env or {})}
    output = b""
    with Process([BIN / "sbx", *arguments], env=environment, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):
            while data := os.read(ours, 65536):
                output += data
    os.close(ours)
    return output.decode().replace("\r\n", "\n")


def plain(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)
