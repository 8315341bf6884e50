"""Parsed TOML, kept on disk for the guard, which starts afresh for every command.

Loading the parser and running it would take a tenth of a hook call. A cache file holds the text that it was made from
and is used only for that very text, so it cannot be stale. It can be deleted at any time.
"""

import errno
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..system.os_errors import ignoring
from . import files
from .toml_reader import Table, read_toml

_KEEP_SECONDS = 7 * 24 * 3600
# The folder may belong to another user, or be on a disk that is read-only or full. The text is then parsed each time.
NO_CACHE = (
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOSPC,
    errno.EDQUOT,
    errno.ENAMETOOLONG,
)


def read_cached_toml(
    text: str, file: str, cache_stem: str, *, private: bool, select: Callable[[Table], dict[str, Any]] | None = None
) -> Table:
    """As `read_toml`. The cache file's path starts with `cache_stem`.

    `select` checks a newly parsed file and gives the values to keep. If it raises, nothing is cached.
    A cache is `private` to the user, or else lies beside the package's bytecode, for all who run that package.
    """
    cache_file = f"{cache_stem}.{sys.implementation.cache_tag}.marshal"
    with ignoring(*NO_CACHE), suppress(ValueError, EOFError, TypeError), open(cache_file, "rb") as data:
        source, values = marshal.loads(data.read())
        if source == text:
            return Table(values, file, text)
    table = read_toml(text, file)
    values = select(table) if select else table.values
    # `marshal` raises ValueError for a date, which TOML can hold.
    with ignoring(*NO_CACHE), suppress(ValueError):
        if private:
            files.write_atomic(cache_file, marshal.dumps((text, values)))
            _remove_old(os.path.dirname(cache_file))
        elif not sys.dont_write_bytecode:
            os.makedirs(os.path.dirname(cache_file), exist_ok=True)
            files.write_atomic(cache_file, marshal.dumps((text, values)), 0o644)
    return Table(values, file, text)


def _remove_old(folder: str) -> None:
    """Policy files come and go with their sandboxes. The cache of one that is still there is simply made again."""
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if files.age(files.stamp(path)) > _KEEP_SECONDS and not os.path.isdir(path):
            os.unlink(path)
