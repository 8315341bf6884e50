"""Private folders, locks and atomic writes."""

from __future__ import annotations

import errno
import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .toml_reader import FileError

MAX_FILE_BYTES = 32 << 20
# These pass with no change to the file, so they must not be remembered as a file that does not load.
_NOT_THE_FILES_FAULT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

Stamp = tuple[int, int, int, int] | None
UNREAD = (0, 0, 0, 0)


class NotTextError(FileError):
    """A file that is not UTF-8."""


def exists(path: str) -> bool:
    """Whether anything has this name, even a link that leads nowhere.

    Unlike `os.path.exists`, this raises when it cannot tell, as behind a folder that may not be read.
    """
    try:
        os.lstat(path)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise unreadable(path, error) from None
    return True


def unreadable(path: str, error: OSError) -> Exception:
    """What to raise for a failed read: a `FileError`, or the error itself if the file is not at fault."""
    if error.errno in _NOT_THE_FILES_FAULT:
        return error
    return FileError(path, 0, f"cannot be read: {error.strerror}")


def make_private(folder: str) -> str:
    """Make a folder and any missing parents, each at 0700."""
    if not os.path.isdir(folder):
        make_private(os.path.dirname(folder))
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
    return folder


def stamp(path: str) -> Stamp:
    """A value that differs once the file has changed; None if there is no such file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def age(stamp: Stamp) -> float:
    """Seconds since the change that gave a stamp."""
    return abs(time.time_ns() - stamp[3]) / 1e9 if stamp else float("inf")


def settled(stamp: Stamp) -> Stamp:
    """The stamp to remember. File times are coarse, so what changed a moment ago may change again and keep its own."""
    return UNREAD if age(stamp) < 0.05 else stamp


def listing(folder: str, suffix: str) -> list[str]:
    """The files with this suffix, sorted, leaving out hidden ones such as an editor's lock files."""
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    return [os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(suffix) and name[0] != "."]


def read_text(path: str) -> str:
    """A UTF-8 file, with or without a byte order mark, and with any kind of line ending."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except UnicodeDecodeError:
        raise NotTextError(path, 0, "not UTF-8 text", "save the file as UTF-8") from None
    except OSError as error:
        raise unreadable(path, error) from None
    if len(text) > MAX_FILE_BYTES:
        raise FileError(path, 0, f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return text


def write_atomic(path: str, content: str | bytes, mode: int = 0o600) -> None:
    """Replace a file so that a reader, or a crash, finds the old content or the new. A link is written through."""
    folder, name = os.path.split(os.path.realpath(path))
    _remove_leftovers(make_private(folder), name)
    temporary = os.path.join(folder, f".{name}.{os.getpid()}.{os.urandom(4).hex()}.tmp")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, os.path.join(folder, name))
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def _remove_leftovers(folder: str, name: str) -> None:
    """Delete the half-made copies of a file whose writers were killed. One may hold a secret that is since removed."""
    leftover = re.compile(rf"\.{re.escape(name)}\.(\d{{1,9}})\.[0-9a-f]{{8}}\.tmp")
    with suppress(OSError):
        for found in filter(None, map(leftover.fullmatch, os.listdir(folder))):
            try:
                os.kill(int(found[1]), 0)
            except ProcessLookupError:
                os.unlink(os.path.join(folder, found[0]))


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Hold a folder's lock, waiting for it if need be. The system frees it if the holder dies. Not re-entrant."""
    descriptor = os.open(make_private(folder), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
