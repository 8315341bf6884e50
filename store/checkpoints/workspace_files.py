"""Reading and writing a workspace's files, while someone hostile may be putting links in the way."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress
from typing import NamedTuple

from ...system.os_errors import ignoring

# With O_PATH, where there is one, a folder may be passed through that may not be listed.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
# Nothing is there, or a link or a file stands where a folder should.
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class File(NamedTuple):
    """A plain file or a link. `content` is a link's target, and None if the file is too large or may not be read."""

    mode: int
    content: bytes | None
    changed: float = 0


class WorkspaceFiles:
    """The files below a real path. No link is followed, on the way to that path or below it.

    Unlike a `ConfinedFolder`, this never replaces what is in the way, since that may be saved nowhere. It keeps the
    last folder open, so it is quickest with names in order. Close it after use.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._open: tuple[str, int] | None = None

    def close(self) -> None:
        if self._open:
            os.close(self._open[1])
        self._open = None

    def read(self, name: str, limit: int) -> File | None:
        """None unless a plain file or a link has this name."""
        try:
            with ignoring(*_NOT_THERE):
                folder, last = self._parent(name)
                found = os.lstat(last, dir_fd=folder)
                if stat.S_ISLNK(found.st_mode):
                    return File(found.st_mode, os.fsencode(os.readlink(last, dir_fd=folder)), found.st_ctime)
                if stat.S_ISREG(found.st_mode):
                    return _read_plain(last, folder, limit)
        except PermissionError:
            return File(stat.S_IFREG, None)
        return None

    def content(self, name: str, limit: int) -> bytes | None:
        """A plain file's content. None if there is none, or if it is longer than `limit`."""
        file = self.read(name, limit)
        return file.content if file and stat.S_ISREG(file.mode) else None

    def write(self, name: str, content: bytes, permissions: int | None) -> None:
        """Put a file in place in one step, or a link if it has no `permissions`. Only empty folders give way."""
        folder, last = self._parent(name, make=True)
        temporary = f".sbx-{os.urandom(6).hex()}"
        try:
            if permissions is None:
                os.symlink(content, temporary, dir_fd=folder)
            else:
                with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                    file.write(content)
                    os.fchmod(file.fileno(), permissions)
            try:
                os.replace(temporary, last, src_dir_fd=folder, dst_dir_fd=folder)
            except IsADirectoryError:
                _remove_empty_tree(last, folder)
                os.replace(temporary, last, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary, dir_fd=folder)

    def remove(self, name: str) -> None:
        """Remove a file or a link."""
        with ignoring(*_NOT_THERE):
            folder, last = self._parent(name)
            os.unlink(last, dir_fd=folder)

    def remove_empty_folders_above(self, name: str) -> None:
        with ignoring(*_NOT_THERE, errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY, errno.EACCES):
            while name := os.path.dirname(name):
                folder, last = self._parent(name)
                os.rmdir(last, dir_fd=folder)

    def _parent(self, name: str, *, make: bool = False) -> tuple[int, str]:
        """The open folder that holds `name`, and the last part of that name."""
        parent, _, last = name.rpartition("/")
        if last in ("", ".", "..") or name.startswith("/"):
            raise FileNotFoundError(errno.ENOENT, "not a name within the folder", name)
        if not self._open or self._open[0] != parent:
            self.close()
            self._open = parent, _open_folder(f"{self._folder}/{parent}", make)
        return self._open[1], last


def _open_folder(path: str, make: bool) -> int:
    parts = [part for part in path.split("/") if part]
    if ".." in parts:
        raise FileNotFoundError(errno.ENOENT, "not a name within the folder", path)
    current = os.open("/", _FOLDER)
    for part in parts:
        try:
            try:
                inner = os.open(part, _FOLDER, dir_fd=current)
            except FileNotFoundError:
                if not make:
                    raise
                os.mkdir(part, dir_fd=current)
                inner = os.open(part, _FOLDER, dir_fd=current)
        finally:
            os.close(current)
        current = inner
    return current


def _read_plain(name: str, folder: int, limit: int) -> File | None:
    # It may have become a pipe, and without O_NONBLOCK opening that would wait for a writer.
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            return None
        with open(descriptor, "rb", closefd=False) as file:
            return File(found.st_mode, file.read(found.st_size) if found.st_size <= limit else None, found.st_ctime)
    finally:
        os.close(descriptor)


def _remove_empty_tree(name: str, parent: int) -> None:
    for _, folders, _, descriptor in os.fwalk(name, topdown=False, dir_fd=parent):
        for folder in folders:
            os.rmdir(folder, dir_fd=descriptor)
    os.rmdir(name, dir_fd=parent)
