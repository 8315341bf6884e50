"""Turning an error into a refusal, and reporting one that is our own fault."""

from __future__ import annotations

import structlog

from ..policy.errors import SbxError
from ..policy.model import error_refusal, failure
from .attempt import Refused

log = structlog.get_logger()


def refusal_for(error: Exception) -> Refused:
    """Whatever went wrong while deciding, as a refusal."""
    if isinstance(error, Refused):
        return error
    if isinstance(error, SbxError):
        return Refused(error_refusal("proxy-error", str(error), remedy=error.remedy))
    log_internal_error(error)
    return Refused(failure(error))


def log_internal_error(error: Exception) -> None:
    """Report an error in the daemon's messages. A refusal, or a mistake of the user's, is no internal error."""
    if isinstance(error, Refused | SbxError):
        return
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    # The message is left out, as it may quote a header.
    where = frame and f"{frame.tb_frame.f_code.co_qualname}:{frame.tb_lineno}"
    log.error("refused after an internal error", error=type(error).__name__, where=where)
