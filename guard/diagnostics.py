"""What the guard says on stderr for someone who is debugging it: a trace on request, and every internal error.

Standard output is never used, as it belongs to the agent's hook protocol or to the guarded command.
"""

from __future__ import annotations

import os
import sys
from types import FrameType, TracebackType

from ..policy.text import printable

VERBOSE_VARIABLE = "SBX_VERBOSE"

_verbose = os.environ.get(VERBOSE_VARIABLE, "").strip().lower() not in ("", "0", "false", "no", "off")


def turn_on_verbose() -> None:
    """Trace in this process only. A command that `safebox run` starts does not inherit it."""
    global _verbose
    _verbose = True


def verbose_variables() -> dict[str, str]:
    """The variables that make another process, or a sandbox's guard, as verbose as this one."""
    return {VERBOSE_VARIABLE: "1"} if _verbose else {}


def is_verbose() -> bool:
    """Whether `trace` prints. Ask first when the text takes work to make."""
    return _verbose


def trace(text: str) -> None:
    """Print one line if verbose. The caller redacts any command in `text`."""
    if _verbose:
        _say(f"safebox: {text}")


def report_internal_error(error: BaseException) -> None:
    """Print the type and frames of `error`. Its message is left out, as it may quote a secret."""
    from ..system.tracebacks import frames

    _say(f"safebox: internal error: {type(error).__name__}", *(f"  {frame}" for frame in frames(error)))


def report_out_of_time(frame: FrameType | None) -> None:
    """Print the frames that show what the guard was doing when its time ran out."""
    from ..system.tracebacks import frames

    traceback = None
    while frame is not None:
        traceback = TracebackType(traceback, frame, frame.f_lasti, frame.f_lineno or 0)
        frame = frame.f_back
    _say("safebox: out of time", *(f"  {one}" for one in frames(TimeoutError().with_traceback(traceback))))


def _say(*lines: str) -> None:
    # With stderr closed it is None, and `print` would then write to standard output.
    if sys.stderr is not None:
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
