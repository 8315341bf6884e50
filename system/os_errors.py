"""Passing over the operating system's errors that are expected, and no others."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager

# A path that gives one of these leads to no file, for any user.
NO_SUCH_PATH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    """Like `contextlib.suppress`, for the `errno` values that have no subclass of OSError, such as EIO and EROFS."""
    try:
        yield
    except OSError as error:
        if error.errno not in codes:
            raise
