"""Which requests a person has been told of, and how many more messages may be sent now.

It is a file, because the daemon and the host's guards all raise notifications, and share one rate limit.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from .. import files, paths
from ..state_files import StateFormat
from ..toml_reader import FileError

BURST = 5
SECONDS_PER_MESSAGE = 60
# How long a request that nobody answers is not announced again.
_REMEMBERED_SECONDS = 24 * 3600
_MAX_REMEMBERED = 5000
# An older request is no news, as when notifications have only just been switched on.
NEWS_SECONDS = 600
_FORMAT = StateFormat("record of notifications", 1, "delete the file")


@dataclass
class Announcements:
    """`told` and `answered` give a time for each request's id. `error` says why the last message failed, if it did."""

    told: dict[str, float] = field(default_factory=dict)
    answered: dict[str, float] = field(default_factory=dict)
    # When the whole burst is available again.
    rested_at: float = 0.0
    error: str = ""

    def is_news(self, request_id: str, last_seen: float) -> bool:
        now = time.time()
        is_told = self.told.get(request_id, 0) > now - _REMEMBERED_SECONDS
        return not is_told and last_seen > max(self.answered.get(request_id, 0), now - NEWS_SECONDS)

    def delay(self) -> float:
        """The seconds until a message may be sent. It is bounded, in case the clock was put back."""
        ahead = self.rested_at - time.time()
        return 0 if ahead > 2 * BURST * SECONDS_PER_MESSAGE else max(0, ahead - (BURST - 1) * SECONDS_PER_MESSAGE)

    def note_message(self, request_ids: list[str]) -> None:
        now = time.time()
        self.rested_at = min(max(self.rested_at, now), now + (BURST - 1) * SECONDS_PER_MESSAGE) + SECONDS_PER_MESSAGE
        self.told |= dict.fromkeys(request_ids, now)


def folder() -> str:
    return paths.state_path("notifications")


def load() -> Announcements:
    # Losing this file costs one repeated message, which is better than none ever again.
    with suppress(FileError):
        return _FORMAT.load_if_present(_path(), _from_file) or Announcements()
    return Announcements()


@contextmanager
def changing() -> Iterator[Announcements]:
    with files.locked(folder()):
        yield (state := load())
        state.told, state.answered = _latest(state.told), _latest(state.answered)
        _FORMAT.save(_path(), asdict(state))


def note_answer(request_id: str) -> None:
    """Once a request is answered, another like it is news again."""
    if files.exists(_path()):
        with changing() as state:
            state.told.pop(request_id, None)
            state.answered[request_id] = time.time()


def _latest(times: dict[str, float]) -> dict[str, float]:
    kept = sorted((moment, key) for key, moment in times.items() if moment > time.time() - _REMEMBERED_SECONDS)
    return {key: moment for moment, key in kept[-_MAX_REMEMBERED:]}


def _from_file(content: dict[str, Any]) -> Announcements:
    told, answered = ({key: float(moment) for key, moment in content[name].items()} for name in ("told", "answered"))
    return Announcements(told, answered, float(content["rested_at"]), str(content["error"]))


def _path() -> str:
    return os.path.join(folder(), "state.json")
