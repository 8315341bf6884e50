"""The files that are made for one sandbox. They lie in a tmpfs of its mount namespace, so none outlives it."""

from __future__ import annotations

import os
import shlex
import socket
import sys
from collections.abc import Sequence
from contextlib import chdir, suppress
from pathlib import Path

from ...system.confined_folder import ConfinedFolder
from ...system.file_paths import ancestors
from ...system.trusted_programs import DISTRIBUTION_FOLDERS
from ..layout import RUNTIME, Layout
from . import kernel

BIN = f"{RUNTIME}/bin"

_REAL = f"{RUNTIME}/real"


class StagingArea:
    """A tmpfs that becomes the sandbox's `RUNTIME` and home folders. Paths are given as the sandbox will see them."""

    def __init__(self, folder: str, layout: Layout) -> None:
        self.layout = layout
        self.home = f"{folder}/home"
        self._folder = folder
        kernel.mount_tmpfs(folder)
        os.mkdir(self.home, 0o700)

    def outside(self, path: str) -> str:
        """Where a file is until the sandbox starts. Its folder is made."""
        staged = f"{self._folder}/run{path.removeprefix(RUNTIME)}"
        os.makedirs(os.path.dirname(staged), exist_ok=True)
        return staged

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> str:
        staged = Path(self.outside(path))
        staged.write_bytes(os.fsencode(content))
        staged.chmod(mode)
        return str(staged)

    def write_home(self, name: str, text: str) -> None:
        # A kept home holds whatever links an earlier run left.
        ConfinedFolder(self.home).write(name, os.fsencode(text), 0o644)

    def write_script(self, path: str, script: str, *arguments: str) -> None:
        """A program that runs one of this package's scripts, whatever Python settings the sandbox has."""
        self.write(path, f'#!/bin/sh\nexec {shlex.join([*python(script), *arguments])} "$@"\n', 0o755)

    def listen(self, path: str) -> socket.socket:
        sock = socket.socket(socket.AF_UNIX)
        folder, name = os.path.split(self.outside(path))
        # A socket's address is limited to about 100 bytes, which the full path may exceed.
        with chdir(folder):
            sock.bind(name)
        sock.listen(socket.SOMAXCONN)
        return sock

    def replace(self, system_file: str, content: str | bytes) -> None:
        """Give the sandbox its own version of a file of the system, if the system has one."""
        if os.path.lexists(system_file):
            kernel.cover(system_file, self.write(RUNTIME + system_file, content))

    def set_aside(self, programs: Sequence[str]) -> dict[str, str]:
        """Make each program reachable by a second path, and give those, so that the first can be covered.

        The second path has the same name and the same neighbours, for programs that find their parts from there.
        """
        aside = {program: _REAL + program for program in programs}
        for program, second in aside.items():
            if os.path.islink(program):
                real = os.path.realpath(program)
                os.symlink(aside.get(real, real), self.outside(second))
            else:
                kernel.cover(self.write(second, b""), program)
        self._link_neighbours(programs)
        return aside

    def _link_neighbours(self, programs: Sequence[str]) -> None:
        folders = {"/", *(folder for program in programs for folder in ancestors(program))}
        for folder in folders - set(DISTRIBUTION_FOLDERS):
            # A folder above a program, such as /home, may be entered but not listed.
            with suppress(PermissionError):
                for path in (os.path.join(folder, name) for name in os.listdir(folder)):
                    if self.layout.leads_to(path) and not os.path.lexists(staged := self.outside(_REAL + path)):
                        os.symlink(path, staged)


def python(script: str) -> list[str]:
    return [sys.executable, "-I", "-S", os.path.realpath(script)]
