"""The changes to a sandbox's home folder that one start makes."""

from __future__ import annotations

import os
from typing import NamedTuple

from ...system.confined_folder import ConfinedFolder
from ...system.file_paths import is_within, links_on_the_way
from ..layout import RUNTIME, Layout
from ..linux import kernel
from ..linux.stage import StagingArea

MAX_FILE_BYTES = 32 << 20


class File(NamedTuple):
    """A file's content, and whether it is a program."""

    content: bytes
    is_program: bool = False


class HomeDraft:
    """A home folder as it will be when the command starts. Nothing is written until `apply`.

    `path` is where the sandbox sees the folder, and `kept` is where it is stored, or None for a fresh one. Files are
    named by their paths as the sandbox sees them.
    """

    def __init__(self, path: str, kept: str | None, layout: Layout) -> None:
        self.path, self._layout = path, layout
        # A workspace may be the home folder itself, and then takes its place.
        self._is_own = layout.kind(path) == "own"
        self.kept = ConfinedFolder(kept) if kept and self._is_own else None
        self._links = layout.take_links_in(path) if self._is_own else {}
        self._changes: dict[str, File | None] = {}
        self._covers: dict[str, str] = {}

    def holds(self, path: str) -> bool:
        """Whether a file belongs to this home, and not to a workspace or a toolchain that is mounted in it."""
        mounts = (*self._links, *self._layout.mount_points_in(self.path))
        return self._is_own and is_within(path, self.path) and not any(is_within(path, one) for one in mounts)

    def read(self, path: str) -> bytes | None:
        if path in self._changes:
            return file.content if (file := self._changes[path]) else None
        return self.kept.read(self.name(path), MAX_FILE_BYTES) if self.kept and self.holds(path) else None

    def read_text(self, path: str) -> str:
        return (self.read(path) or b"").decode("utf-8-sig", "replace")

    def write(self, path: str, content: bytes | str, *, is_program: bool = False) -> None:
        content = content.encode(errors="replace") if isinstance(content, str) else content
        if self.holds(path) and content != self.read(path):
            self._changes[path] = File(content, is_program)

    def remove(self, path: str) -> None:
        if self.holds(path):
            self._changes[path] = None

    def host_file_at(self, path: str) -> str | None:
        """The host's file that a workspace puts at this path, with the links to its folder resolved."""
        folder, name = os.path.split(path)
        real = os.path.join(os.path.realpath(folder), name)
        leads_there = all(link in self._links or self._layout.shows(link) for link in links_on_the_way(folder))
        return real if leads_there and self._layout.shows(real) else None

    def cover(self, host_file: str, text: str) -> None:
        """Show this text in place of a workspace's file or link, which stays as it is on the host."""
        self._covers[host_file] = text

    def name(self, path: str) -> str:
        return os.path.relpath(path, self.path)

    def apply(self, stage: StagingArea) -> None:
        """Mount the home and change it. This runs in the sandbox's first namespaces, where no file mode stops it."""
        if self.kept:
            kernel.cover(stage.home, self.kept.path)
            self._layout.own_folder(self.path, stage.home)
        home = ConfinedFolder(stage.home)
        for path, file in self._changes.items():
            if file is None:
                home.remove(self.name(path))
            else:
                home.write(self.name(path), file.content, 0o700 if file.is_program else 0o600)
        # Bubblewrap would make these itself, but before version 0.12 it follows links, even to the host's files.
        for path, text in self._links.items():
            home.link(self.name(path), text)
        for path in self._layout.mount_points_in(self.path) if self.kept else ():
            if os.path.isdir(path):
                home.make_folder(self.name(path))
            elif home.read(self.name(path), MAX_FILE_BYTES) is None:
                home.write(self.name(path), b"")
        for path, text in self._covers.items():
            kernel.cover(path, stage.write(f"{RUNTIME}/covers{path}", text.encode(errors="replace"), 0o600))
