"""How the daemon was started. It withdraws this when it stops in good order, so what is left over is a crash's."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from .. import paths
from ..state_files import StateFormat, field, texts

PROXY_VARIABLE = "SBX_UPSTREAM_PROXY"
DRAIN_OPTION = "--drain"

_FORMAT = StateFormat("record of the daemon's options", 1, "sbx daemon stop, which forgets them")


class Start(NamedTuple):
    """The arguments of `sbx daemon start`, and the variables that it reads.

    The variables may hold a password. So they stay off the command line, and the file is readable by its owner alone.
    """

    arguments: tuple[str, ...]
    variables: dict[str, str]

    @property
    def drain_seconds(self) -> float:
        given = (re.fullmatch(rf"{DRAIN_OPTION}=(\d+\.\d+)s", argument) for argument in self.arguments)
        return next((float(found[1]) for found in given if found), 0.0)


def path() -> str:
    return paths.state_path("run", "options.json")


def save(start: Start) -> None:
    _FORMAT.save(path(), start._asdict())


def load() -> Start | None:
    return _FORMAT.load_if_present(path(), _to_start)


def forget() -> None:
    _FORMAT.remove(path())


def _to_start(stored: dict[str, Any]) -> Start:
    variables = field(stored, "variables", dict)
    return Start(texts(stored, "arguments"), {name: field(variables, name, str) for name in variables})
