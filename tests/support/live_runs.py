"""Working with sandboxes while they run: a person's terminal, a run that waits, and an ordinary user."""

import fcntl
import os
import pty
import re
import select
import socket
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import sbx as package

from .namespaces import Machine, SbxOn
from .programs import BIN, Process
from .resolver import Resolver
from .runs import MOUNT_ALL, Box, need_sandboxes

UNPRIVILEGED = 4242


class Shell:
    """An interactive bash on a terminal, as a person has one."""

    def __init__(self, box):
        self.terminal, theirs = pty.openpty()
        self.resize(24, 80)
        self._unread = ""
        command = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
        variables = {**box.sbx.env, "PS1": "host> ", "TERM": "dumb"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self._process = subprocess.Popen(command, env=variables, cwd=box.workspace, **streams)
        os.close(theirs)
        self.expect("host> ")

    def resize(self, rows, columns):
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys, until):
        os.write(self.terminal, keys.encode())
        return self.expect(until)

    def expect(self, pattern):
        while not (found := re.search(pattern, self._unread, re.DOTALL)):
            assert select.select([self.terminal], [], [], 30)[0], f"no {pattern!r} in {self._unread!r}"
            self._unread += os.read(self.terminal, 65536).decode()
        self._unread = self._unread[found.end() :]
        return found

    def close(self):
        os.close(self.terminal)
        self._process.wait(30)


def processes_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] * (marker.encode() in path.read_bytes())
        except OSError:
            continue
    return found


def spawn(box, *arguments, prefix=()):
    """Start `sbx` with pipes, and wait for its first line of output."""
    command = list(map(str, [*prefix, "env", "-C", box.workspace, BIN / "sbx", *arguments]))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = Process(command, env=box.sbx.env, text=True, bufsize=1, **pipes)
    assert process.stdout.readline(), process.stderr.read()
    return process


@contextmanager
def running(box, *options, script="echo; read", prefix=()):
    """A run that lasts until its stdin is closed, at the end of the block."""
    with spawn(box, "run", "--name", box.name, *options, "--", "bash", "-c", script, prefix=prefix) as process:
        yield process


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def is_closed(port, address="127.0.0.1"):
    try:
        socket.create_connection((address, port), timeout=30).close()
    except (ConnectionRefusedError, ConnectionResetError):
        return True
    return False


@contextmanager
def ordinary_user(folder, closing, **daemon_variables):
    """A sandbox of a user who is not root, and the machine that it is on. That has only loopback, and a daemon."""
    need_sandboxes()
    machine = closing(Machine())
    with machine.network():
        resolver = closing(Resolver())
    user = SbxOn(machine, folder, resolver, UNPRIVILEGED)
    box = Box(user, "mine", folder / "project")
    user.write_policy(allow=["docs.test", "localhost:443"], text=MOUNT_ALL)
    for path in (folder, *folder.rglob("*")):
        os.chown(path, UNPRIVILEGED, UNPRIVILEGED)
    machine.open_to_all(sys.prefix, sys.base_prefix, Path(package.__file__).parent, folder)
    user.start(env=daemon_variables)
    try:
        yield box, machine
    finally:
        user.stop()
