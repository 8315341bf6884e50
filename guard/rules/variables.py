"""The environment variables that a call would be started with."""

from __future__ import annotations

from ..shell.call import Call
from ..shell.environment import LOST_TRACK
from ..shell.scope import NOT_SET
from ..shell.values import UNKNOWN


def variable(call: Call, name: str) -> list[str]:
    """Each value that a variable may have: empty if it is not set, and `UNKNOWN` if the analysis has lost track."""
    return call.scope.environment(name) if call.scope.exported(LOST_TRACK) == NOT_SET else [UNKNOWN]
