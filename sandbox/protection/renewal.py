"""Keeping a path protected when the host replaces it, as git and editors do to save a file.

The kernel then takes the mount off that path in every sandbox, which would leave the new file writable.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping

from ...policy.text import printable
from ...system.os_errors import NO_SUCH_PATH, ignoring
from ..linux import remount
from ..linux.stage import python
from .link_mounts import LINKS


class Renewal:
    """The watch on one run's `mounted` paths, of which the `links` are covered with links.

    `lost` are those that were without their mount at some time. Set `first_pid` once the sandbox is built.
    """

    def __init__(self, mounted: Iterable[str], links: Mapping[str, str]) -> None:
        self.first_pid = 0
        self.lost: set[str] = set()
        self._sources = {path: path for path in mounted} | {path: f"{LINKS}/{n}" for n, path in enumerate(links)}
        self._failed: set[str] = set()
        # A file that is held open keeps its inode's number, which the next file could otherwise be given.
        self._held: dict[str, int] = {}
        for path in self._sources:
            self._hold(path)

    def follow(self) -> None:
        for path, source in self._sources.items() if self.first_pid else ():
            if self._is_as_mounted(path):
                continue
            self.lost.add(path)
            if self._hold(path):
                command = [*python(remount.__file__), str(self.first_pid), path, source]
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
                if done.returncode and os.path.exists(f"/proc/{self.first_pid}/ns/mnt") and os.path.lexists(path):
                    self._failed.add(path)

    def report(self) -> Iterator[str]:
        for path in sorted(self._failed):
            yield f"{printable(path, 300)} was replaced during the run, and could not be made read-only again"

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])

    def _is_as_mounted(self, path: str) -> bool:
        with ignoring(*NO_SUCH_PATH):
            return path in self._held and os.path.samestat(os.fstat(self._held[path]), os.lstat(path))
        return False

    def _hold(self, path: str) -> bool:
        if path in self._held:
            os.close(self._held.pop(path))
        with ignoring(*NO_SUCH_PATH):
            self._held[path] = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        return path in self._held
