"""What is remembered of a large policy file, so that it is checked and packed once, and not by every program.

The cache may be deleted at any time. A record is used only by the installation that wrote it, only if its checksum is
right, and only while the file has the very stamp or the very text that it had. The guard reads one for every command,
so this module must stay cheap to import.
"""

import json
import os
import zlib
from typing import Any, NamedTuple

from ...policy.model import Policy, Source
from ...system.os_errors import ignoring
from .. import files, paths
from ..toml_cache import NO_CACHE
from ..toml_reader import FileError, Table
from .parse import policy_of

# Raise this when a record, a table or the normal form of a pattern changes.
FORMAT = 1
# An upgrade writes this file anew, and the next release may judge the same text otherwise.
_WRITER = f"{FORMAT} {os.stat(__file__).st_mtime_ns}"


class Checked(NamedTuple):
    """The outcome of checking a large policy: its mistake, or else all that it holds, with the table by name only."""

    # The digest of the text.
    text: str
    # The line, the cause and the remedy of the first mistake.
    mistake: tuple[int, str, str] | None = None
    # The file's values other than its network rules.
    outline: dict[str, Any] | None = None
    # The digest of the table.
    table: str = ""
    # The network rules outside the table, and the part of the text that is inside it. It is JSON, left unparsed until
    # it is needed.
    details: str = ""

    def without_network(self, file: str, source: Source, *, commands_only: bool = False) -> Policy:
        """The policy less its network rules. Raises the mistake, if there is one."""
        if self.mistake:
            raise FileError(file, *self.mistake)
        return policy_of(Table(self.outline or {}, file, ""), source, commands_only=commands_only)


def root() -> str:
    return paths.state_path("cache", "lists")


class ListCache:
    """The folder that holds the record and the table of one policy file."""

    def __init__(self, file: str, source: Source) -> None:
        self.file = os.path.abspath(file)
        self.folder = os.path.join(root(), f"{source}.{zlib.crc32(os.fsencode(self.file)):08x}")
        self.table_file = os.path.join(self.folder, "table")
        self._record_file = os.path.join(self.folder, "record")

    def current(self) -> Checked | None:
        """The record, if the file has not been touched since it was made."""
        checked, stamp = self._read()
        return checked if stamp and tuple(stamp) == files.stamp(self.file) else None

    def latest(self) -> Checked | None:
        """The record, which may be that of an earlier text."""
        return self._read()[0]

    def write(self, checked: Checked, stamp: files.Stamp) -> None:
        """`stamp` is the file's, if it is sure to change when the text does."""
        body = f"{json.dumps([_WRITER, self.file, stamp, *checked[:-1]])}\n{checked.details}".encode()
        with ignoring(*NO_CACHE):
            files.write_atomic(self._record_file, b"%08x" % zlib.crc32(body) + body)

    def _read(self) -> tuple[Checked | None, list[int] | None]:
        data = b""
        with ignoring(*NO_CACHE), open(self._record_file, "rb") as record:
            data = record.read()
        if len(data) <= 8 or data[:8] != b"%08x" % zlib.crc32(data[8:]):
            return None, None
        first_line, _, details = data[8:].decode().partition("\n")
        written_by, *fields = json.loads(first_line)
        if written_by != _WRITER or fields[0] != self.file:
            return None, None
        return Checked._make([*fields[2:], details]), fields[1]
