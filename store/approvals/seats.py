"""The requests that are being held until they are answered: one small file, a *seat*, for each.

The daemon and the host's guards all hold requests, so the files are what bounds their number and shows them to
`sbx policy approval`. Deleting a seat tells its holder that the request was dismissed.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from .. import files, paths
from ..state_files import StateFormat, field
from ..toml_reader import FileError

MAX_PER_SANDBOX = 20
MAX_IN_ALL = 200
_FORMAT = StateFormat("waiting request", 1, "delete the file")
# A seat that is this far past its time was left behind, even if another process now has its holder's number.
_GRACE_SECONDS = 30


class Seat(NamedTuple):
    """A held request, as the fields of a `Pending`, with the process that holds it and until when."""

    path: str
    request: Sequence[Any]
    pid: int
    until: float


@contextmanager
def taken(sandbox: str, request: Sequence[Any], seconds: float) -> Iterator[str | None]:
    """Hold a seat, and give its path. None if too many requests wait already."""
    prefix = os.path.join(files.make_private(_folder()), hashlib.sha256(sandbox.encode()).hexdigest()[:16])
    path = f"{prefix}.{os.urandom(8).hex()}.json"
    # Counting comes after writing, so that two processes cannot both take the last seat, and no lock is needed.
    _FORMAT.save(path, {"request": list(request), "pid": os.getpid(), "until": time.time() + seconds})
    try:
        fits = _fit(files.listing(_folder(), ".json"), prefix) or _fit([seat.path for seat in occupied()], prefix)
        if not fits:
            _delete(path)
        yield path if fits else None
    finally:
        _delete(path)


def occupied() -> list[Seat]:
    """The seats in use. Those of processes that were killed are cleared away."""
    found = []
    for path in files.listing(_folder(), ".json"):
        # A seat that has just been given up does not load.
        with suppress(FileError, FileNotFoundError):
            pid, until, request = _FORMAT.load(path, _from_file)
            if time.time() < until + _GRACE_SECONDS and _is_running(pid):
                found.append(Seat(path, request, pid, until))
            else:
                _delete(path)
    return found


def dismiss(is_meant: Callable[[Seat], bool]) -> None:
    for seat in filter(is_meant, occupied()):
        _delete(seat.path)


def _from_file(content: dict[str, Any]) -> tuple[int, float, Sequence[Any]]:
    return field(content, "pid", int), field(content, "until", float), field(content, "request", list)


def _fit(held: Sequence[str], prefix: str) -> bool:
    return len(held) <= MAX_IN_ALL and sum(path.startswith(prefix) for path in held) <= MAX_PER_SANDBOX


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):
        # A process of another user cannot be the holder.
        return False
    return True


def _folder() -> str:
    return paths.state_path("waiting")


def _delete(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
