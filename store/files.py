"""Reading and writing files safely: private folders, locks, atomic writes, and noticing a change.

A file that cannot be read may hold a deny, so nothing here takes it for absent. Use `exists`, `status` and `listing`
for state and policy, since `os.path.exists` and its relatives answer False to every error.
"""

import errno
import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ..system.file_paths import ancestors
from .toml_reader import FileError

MAX_FILE_BYTES = 128 << 20
# A policy of this size or more is kept in packed form, and no request waits while it is read.
LARGE_BYTES = 128 << 10
# These pass with no change to the file, so they must not be remembered as a file that does not load.
_NOT_THE_FILES_FAULT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

# File times are coarse, so a file that changed this recently may change again and keep its times.
_CLOCK_TICK_SECONDS = 0.05


class FileStamp(NamedTuple):
    """What `stat` says of a file, cut down to the fields that change when the file does."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


# None stands for a file that is not there.
Stamp = FileStamp | None
# Equal to no file's stamp, so that the next look reads the file.
UNREAD = FileStamp(0, 0, 0, 0)
# The stamp of a path for which `stat` fails. Reading the path gives the reason.
UNREACHABLE = FileStamp(-1, -1, 0, 0)


class NotTextError(FileError):
    """A file that is not UTF-8."""


def exists(path: str) -> bool:
    """Whether anything has this name, even a link that leads nowhere.

    Unlike `os.path.exists`, this raises when it cannot tell, as behind a folder that may not be read.
    """
    try:
        os.lstat(path)
    except FileNotFoundError:
        _refuse_broken_link(path)
        return False
    except OSError as error:
        raise unreadable(path, error) from None
    return True


def status(path: str) -> os.stat_result | None:
    """`os.stat`, or None if there is no such file. Raises if it cannot tell, or if a link leads nowhere."""
    try:
        return os.stat(path)
    except FileNotFoundError:
        _refuse_broken_link(path)
        return None
    except OSError as error:
        raise unreadable(path, error) from None


def size(path: str) -> int:
    """A file's size in bytes; 0 if there is no such file."""
    found = status(path)
    return found.st_size if found else 0


def _refuse_broken_link(missing: str) -> None:
    """A path may be missing only because a link on the way leads to a disk that is not mounted, or a moved folder."""
    nearest = next(filter(os.path.lexists, (missing, *ancestors(missing))), None)
    if nearest and os.path.islink(nearest) and not os.path.exists(nearest):
        raise FileError(nearest, 0, "cannot be read: it is a link that leads nowhere", "mend the link, or remove it")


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
    """A value that differs once the file has changed. It costs one `stat`, and is no test of whether a file exists."""
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        if error.errno in _NOT_THE_FILES_FAULT:
            raise
        return UNREACHABLE
    return FileStamp(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def age(stamp: Stamp) -> float:
    """Seconds since the change that gave a stamp."""
    return abs(time.time_ns() - stamp.changed_ns) / 1e9 if stamp else float("inf")


def settled(stamp: Stamp) -> Stamp:
    """The stamp to remember: `UNREAD` if it is so fresh that a further change might not alter it."""
    return UNREAD if age(stamp) < _CLOCK_TICK_SECONDS else stamp


def listing(folder: str, suffix: str) -> list[str]:
    """The files with this suffix, sorted, leaving out hidden ones such as an editor's lock files."""
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        _refuse_broken_link(folder)
        return []
    except OSError as error:
        raise unreadable(folder, error) from None
    return [os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(suffix) and name[0] != "."]


def is_large(stamp: Stamp) -> bool:
    return stamp is not None and stamp.size >= LARGE_BYTES


def read_text(path: str, *, descriptor: int | None = None) -> str:
    """A UTF-8 file, with or without a byte order mark, and with any kind of line ending. It may be open already."""
    try:
        with open(path if descriptor is None else os.dup(descriptor), encoding="utf-8-sig") as file:
            # A pipe has no size, so the length of what was read is checked as well.
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            text = "" if too_large else file.read(MAX_FILE_BYTES + 1)
    except UnicodeDecodeError:
        raise NotTextError(path, 0, "not UTF-8 text", "save the file as UTF-8") from None
    except OSError as error:
        raise unreadable(path, error) from None
    if too_large or len(text) > MAX_FILE_BYTES:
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
    # In a folder that is shared, as a bundle's may be, the listing or another user's leftover may be closed to us.
    with suppress(PermissionError):
        for found in filter(None, map(leftover.fullmatch, os.listdir(folder))):
            if not _is_running(int(found[1])):
                # Another writer may be tidying up too.
                with suppress(FileNotFoundError):
                    os.unlink(os.path.join(folder, found[0]))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        # It runs as another user.
        return True
    return True


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Hold a folder's lock, waiting for it if need be. The system frees it if the holder dies. Not re-entrant."""
    descriptor = os.open(make_private(folder), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
