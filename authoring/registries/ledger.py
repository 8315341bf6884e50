"""The record of which package managers were asked, and of the hosts that Balanced has ever allowed.

A host is allowed only once. So one that the user takes out of the policy stays out, whichever manager names it later.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from ...store import files, paths
from ...store.toml_reader import FileError

_VERSION = 1
# The pause after each attempt that left a gap. The first is none, as the machine may just have been busy.
_PAUSES = (0, 60, 600, 3600, 86_400)


@dataclass
class Ledger:
    """The record. `settled` managers have nothing left to tell, and `failures` has the times of the others' attempts.

    `only` is the user's limit on the managers to ask. `has_rule` says whether the rule for learned hosts was ever
    written. `news` are lines that the user has not seen yet.
    """

    only: list[str] | None = None
    settled: list[str] = field(default_factory=list)
    failures: dict[str, list[float]] = field(default_factory=dict)
    offered: list[str] = field(default_factory=list)
    has_rule: bool = False
    news: list[str] = field(default_factory=list)

    def is_due(self, manager: str, now: float) -> bool:
        times = self.failures.get(manager)
        # A time in the future means that the clock was set back.
        return manager not in self.settled and (not times or not 0 <= now - times[-1] < _PAUSES[len(times) - 1])

    def note_attempt(self, manager: str, now: float) -> None:
        self.failures[manager] = [*self.failures.get(manager, []), now][-len(_PAUSES) :]

    def settle(self, manager: str) -> None:
        self.failures.pop(manager, None)
        self.settled = sorted({*self.settled, manager})


def load() -> Ledger | None:
    if not files.exists(path := _path()):
        return None
    try:
        stored = json.loads(files.read_text(path))
        if stored.pop("version") == _VERSION:
            return Ledger(**stored)
        cause = "was written by a newer sbx"
    except (ValueError, TypeError, KeyError, AttributeError):
        cause = "is damaged"
    raise FileError(path, 0, cause, "remove it; only managers that are installed later will then be asked")


def save(ledger: Ledger) -> None:
    files.write_atomic(_path(), json.dumps({"version": _VERSION, **asdict(ledger)}, indent=2) + "\n")


@contextmanager
def editing() -> Iterator[Ledger]:
    with files.locked(paths.state_path("registries")):
        yield (ledger := load() or Ledger())
        save(ledger)


def _path() -> str:
    return paths.state_path("registries", "ledger.json")
