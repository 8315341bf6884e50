"""What a saved Terraform or OpenTofu plan would destroy.

The file is read directly, because `terraform show` would start the working folder's provider programs. It is a zip
archive whose `tfplan` member is a protocol buffer; the field numbers are those of Terraform's `planfile.proto`.
"""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Iterator

from ..diagnostics import trace
from ..redact import redact

_VERSION, _RESOURCE_CHANGES = 1, 3
_ADDRESS, _CHANGE = 13, 9
_ACTION = 1
# No-op, create, read, update and forget. Any other action, even one that is added later, counts as destroying.
_HARMLESS = (0, 1, 2, 3, 8)
_MAX_BYTES = 256 << 20


def destroyed(path: str) -> list[str] | None:
    """The addresses of the resources that are deleted or replaced; None if the file is not a readable plan."""
    try:
        if not os.path.isfile(path):
            return None
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo("tfplan").file_size > _MAX_BYTES:
                return None
            plan = list(_fields(archive.read("tfplan")))
        if (_VERSION, 3) not in plan:
            return None
        changes = [dict(_fields(value)) for number, value in plan if number == _RESOURCE_CHANGES]
        return [
            _bytes(change[_ADDRESS]).decode()
            for change in changes
            if dict(_fields(change[_CHANGE])).get(_ACTION, 0) not in _HARMLESS
        ]
    except OSError as error:
        trace(f"cannot read the plan {redact(path)}: {error.strerror}")
        return None
    except (ValueError, LookupError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        trace(f"cannot decode the plan {redact(path)}: {type(error).__name__}")
        return None


def _bytes(value: int | bytes) -> bytes:
    if isinstance(value, int):
        raise ValueError("a number stands where a message belongs")
    return value


def _fields(message: int | bytes) -> Iterator[tuple[int, int | bytes]]:
    data, at = _bytes(message), 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 0:
            number, at = _varint(data, at)
            yield key >> 3, number
            continue
        size, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
        if at + size > len(data):
            raise ValueError("the message is cut short")
        yield key >> 3, data[at : at + size]
        at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for count in range(10):
        number |= (data[at + count] & 127) << 7 * count
        if data[at + count] < 128:
            return number, at + count + 1
    raise ValueError("a number is too long")
