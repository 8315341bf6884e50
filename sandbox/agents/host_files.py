"""Reading the user's own files for a sandbox, through dotfile links, but never at a sandbox's bidding."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator

from ...system.file_paths import is_within, links_on_the_way
from ..home.draft import File
from .scrub import is_secret_file

MAX_FILES = 5_000
MAX_BYTES = 50 << 20
_NEVER_COPIED = (".git", "node_modules", "__pycache__", ".venv")


class HostFiles:
    """The host's files that one start may copy. `warnings` names those that were refused.

    `private` are paths that no sandbox may see, and `is_denied` tells whether a filesystem rule keeps one out.
    `writable` are the workspaces in which any sandbox may have left a link.
    """

    def __init__(self, private: Iterable[str], is_denied: Callable[[str], object], writable: Iterable[str]) -> None:
        self._private = list(map(os.path.realpath, private))
        self._is_denied, self._writable = is_denied, list(writable)
        self._files_left, self._bytes_left = MAX_FILES, MAX_BYTES
        self.warnings: list[str] = []

    def is_private(self, path: str) -> bool:
        real = os.path.realpath(path)
        return any(is_within(real, one) for one in self._private) or any(map(self._is_denied, {path, real}))

    def is_writable(self, path: str) -> bool:
        """Whether a sandbox may have written this file, which then must not choose what else is copied."""
        return any(is_within(os.path.realpath(path), folder) for folder in self._writable)

    def may_read(self, path: str) -> bool:
        if self.is_private(path):
            return self._refuse(path, "no sandbox may see what it leads to")
        real = os.path.realpath(path)
        for link in links_on_the_way(path):
            if any(is_within(link, folder) and not is_within(real, folder) for folder in self._writable):
                return self._refuse(path, f"a sandbox could have made the link {link}, which leaves its workspace")
        return True

    def walk(self, path: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, File]]:
        """The file at a path, or every file below it."""
        name, real = os.path.basename(path), os.path.realpath(path)
        is_wanted = name not in _NEVER_COPIED and real not in above and os.path.exists(path)
        if self._files_left < 0 or not is_wanted or not self.may_read(path):
            return
        self._files_left -= 1
        try:
            if os.path.isdir(path):
                for inner in sorted(os.listdir(path)):
                    yield from self.walk(os.path.join(path, inner), (*above, real))
            elif os.path.isfile(path) and not any(map(is_secret_file, (name, os.path.basename(real)))):
                yield from self._read(path)
        except OSError as error:
            self._refuse(path, error.strerror or "it cannot be read")

    def _read(self, path: str) -> Iterator[tuple[str, File]]:
        if (size := os.path.getsize(path)) > self._bytes_left:
            self._refuse(path, f"the copies would pass the limit of {MAX_BYTES >> 20} MiB")
            return
        self._bytes_left -= size
        with open(path, "rb") as file:
            yield path, File(file.read(size), os.access(path, os.X_OK))

    def check_limit(self) -> None:
        if self._files_left < 0:
            self.warnings.append(f"only the first {MAX_FILES:,} of your agent's files and folders are copied")

    def _refuse(self, path: str, reason: str) -> bool:
        self.warnings.append(f"{path} is not copied into the sandbox: {reason}")
        return False
