"""Reading and writing in a folder whose content someone hostile chose, and may still be changing."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .os_errors import ignoring

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Nothing is there, or a link or a socket is, or its owner has closed it.
_NOT_READABLE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.ENXIO, errno.ENAMETOOLONG)


class ConfinedFolder:
    """A folder in which no link is ever followed, so that nothing outside it can be read or written through it.

    Names are relative to it. A reader takes anything but a plain file for missing. A writer replaces a file or a
    link that is in its way, and moves a folder aside.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def read(self, name: str, limit: int) -> bytes | None:
        """A plain file's content. None if there is none, or if it is longer than `limit`."""
        with ignoring(*_NOT_READABLE), self._parent(name) as (folder, last):
            # Without O_NONBLOCK, opening a pipe would wait for a writer.
            descriptor = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    with open(descriptor, "rb", closefd=False) as file:
                        return content if len(content := file.read(limit + 1)) <= limit else None
            finally:
                os.close(descriptor)
        return None

    def status(self, name: str) -> os.stat_result | None:
        with ignoring(*_NOT_READABLE), self._parent(name) as (folder, last):
            return os.lstat(last, dir_fd=folder)
        return None

    def write(self, name: str, content: bytes, mode: int = 0o600) -> None:
        with self._replacing(name) as (folder, temporary):
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
            with open(descriptor, "wb") as file:
                file.write(content)

    def link(self, name: str, text: str) -> None:
        with self._replacing(name) as (folder, temporary):
            os.symlink(text, temporary, dir_fd=folder)

    def make_folder(self, name: str) -> None:
        with self._parent(f"{name}/inner", make=True):
            pass

    def remove(self, name: str) -> None:
        """Remove a file or a link. A folder stays."""
        with ignoring(*_NOT_READABLE, errno.EISDIR), self._parent(name) as (folder, last):
            os.unlink(last, dir_fd=folder)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[tuple[int, str]]:
        """Give a temporary name to make, which then takes the place of `name` in one step."""
        with self._parent(name, make=True) as (folder, last):
            temporary = f".sbx-{os.urandom(6).hex()}"
            try:
                yield folder, temporary
                with suppress(FileNotFoundError):
                    if stat.S_ISDIR(os.lstat(last, dir_fd=folder).st_mode):
                        os.rename(last, f"{last}.moved{temporary}", src_dir_fd=folder, dst_dir_fd=folder)
                os.replace(temporary, last, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(temporary, dir_fd=folder)

    @contextmanager
    def _parent(self, name: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds `name`, and the last part of that name."""
        *folders, last = parts = name.split("/")
        if {"", ".", ".."} & set(parts) or "\0" in name:
            raise FileNotFoundError(errno.ENOENT, "not a name within the folder", name)
        current = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in folders:
                if make:
                    _make_folder(part, current)
                inner = os.open(part, _FOLDER, dir_fd=current)
                os.close(current)
                current = inner
            yield current, last
        finally:
            os.close(current)


def _make_folder(name: str, parent: int) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            return
        os.unlink(name, dir_fd=parent)
    with suppress(FileExistsError):
        os.mkdir(name, 0o700, dir_fd=parent)
