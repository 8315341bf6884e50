"""Using a path whose links were resolved earlier, when someone hostile may since have put a link on the way."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from .os_errors import NO_SUCH_PATH, ignoring

# Nothing is there, or something that is not a plain file, or its owner has closed it.
NO_PLAIN_FILE = (*NO_SUCH_PATH, errno.EACCES, errno.ENXIO, errno.EISDIR, errno.ENAMETOOLONG)


@contextmanager
def parent_of(path: str) -> Iterator[tuple[int, str]]:
    """The open folder that holds a real path, and the path's last name. Fails with ELOOP if a link is on the way."""
    folder, name = os.path.split(path)
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        if os.readlink(f"/proc/self/fd/{descriptor}") != folder:
            raise OSError(errno.ELOOP, "a link is on the way", path)
        yield descriptor, name
    finally:
        os.close(descriptor)


@contextmanager
def opened(path: str, flags: int = os.O_RDONLY) -> Iterator[BinaryIO]:
    """The plain file at a real path, opened to read and, if `flags` say so, to write."""
    with parent_of(path) as (folder, name):
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.ENXIO, "not a plain file", path)
        with open(descriptor, "r+b" if flags & os.O_RDWR else "rb", closefd=False) as file:
            yield file
    finally:
        os.close(descriptor)


def read(path: str, limit: int = 1 << 20) -> bytes | None:
    """The content of the plain file at a real path. None if there is none, or if it is longer than `limit`."""
    with ignoring(*NO_PLAIN_FILE), opened(path) as file:
        if (size := os.fstat(file.fileno()).st_size) <= limit:
            return file.read(size)
    return None


def rewrite(file: BinaryIO, content: bytes) -> None:
    """Change an open file in place. To rename a new file over it would undo any mount that a sandbox has on it."""
    file.seek(0)
    file.write(content)
    file.truncate()


def children(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries by name; none if it is missing or closed."""
    with ignoring(*NO_PLAIN_FILE), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
    return []
