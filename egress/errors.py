"""Turning an error into a refusal, and reporting errors in the daemon's messages.

An exception's own text may quote a header or a secret, so it is shown only for our own `SbxError` and `Unreachable`.
"""

from __future__ import annotations

import errno
import os
import time
from collections import defaultdict

import structlog

from ..policy.errors import SbxError
from ..policy.model import error_refusal, failure
from ..system.tracebacks import frames
from .attempt import Attempt, Refused, Unreachable

# A sandbox can provoke the same error thousands of times a second. So within one period a message is shown once, and
# only so many variants of it. The rest are shown with --verbose.
_PERIOD_SECONDS = 60
_MAX_VARIANTS = 100
_PEER_IS_GONE = (errno.ENOTCONN, errno.EHOSTUNREACH, errno.ENETUNREACH)

log = structlog.get_logger()

# For each message, when each of its variants was last shown.
_shown: defaultdict[str, dict[str, float]] = defaultdict(dict)


def refusal_for(error: Exception) -> Refused:
    """Whatever went wrong while deciding, as a refusal."""
    if isinstance(error, Refused):
        return error
    if isinstance(error, SbxError):
        return Refused(error_refusal("proxy-error", str(error), remedy=error.remedy))
    log_internal_error(error)
    return Refused(failure(error))


def log_internal_error(error: BaseException) -> None:
    """Report an error that nothing expected, by its type and frames. A refusal has its row in the decision log."""
    if isinstance(error, SbxError):
        _report("error", "a step failed", problem=str(error), remedy=error.remedy)
    elif not isinstance(error, Refused):
        _report("error", "internal error", error=type(error).__name__, frames=frames(error))


def log_os_error(message: str, error: OSError) -> None:
    """Report a failed system call that the daemon outlives. A peer that has gone is shown only with --verbose."""
    cause = os.strerror(error.errno) if error.errno else type(error).__name__
    if isinstance(error, ConnectionError | TimeoutError) or error.errno in _PEER_IS_GONE:
        log.debug(message, cause=cause)
    else:
        _report("warning", message, cause=cause, frames=frames(error))


def log_unreachable(attempt: Attempt, error: Unreachable) -> None:
    about = {"sandbox": attempt.caller.sandbox, "host": str(attempt.target), "cause": str(error)}
    _report("warning", "an allowed host is unreachable", **about)


def _report(level: str, message: str, **values: object) -> None:
    now, variant = time.monotonic(), repr(values)
    recent = {other: moment for other, moment in _shown[message].items() if moment > now - _PERIOD_SECONDS}
    if variant in recent or len(recent) >= _MAX_VARIANTS:
        log.debug(message, **values)
        return
    _shown[message] = {**recent, variant: now}
    getattr(log, level)(message, **values)
