"""Wording a failure in one of the processes that the launcher forks, which must not return to its error handling."""

from __future__ import annotations

from ..policy.errors import SbxError
from ..system.tracebacks import frames


def explain(error: Exception, effect: str) -> SbxError:
    """An error that is safe to show. `effect` says what went undone, as in "the sandbox could not be set up"."""
    if isinstance(error, SbxError):
        return error
    if isinstance(error, OSError) and error.strerror:
        where = f"{error.filename}: " if error.filename else ""
        return SbxError(f"{effect}: {where}{error.strerror}")
    # The message of any other error may quote a variable's value.
    return SbxError(f"{effect}: internal error ({type(error).__name__}) at {'; '.join(frames(error))}")
