"""Describing an error without its message.

A message, a local value or a line of source may quote a header or a secret, so the standard `traceback` module is not
safe for our logs. A type and its frames are enough to find a fault, and hold nothing that a user or a peer wrote.
"""

from __future__ import annotations

# A RecursionError has a thousand frames. Its first and last ones tell the story.
_KEPT_AT_EACH_END = 20
_MAX_ERRORS = 10


def frames(error: BaseException) -> list[str]:
    """One `FILE:LINE in FUNCTION` for each frame of `error`, the innermost last.

    Each error that led to it follows: a line such as `caused by KeyError`, and then that error's frames.
    """
    lines: list[str] = []
    seen: set[int] = set()
    pending = [("", error)]
    while pending and len(seen) < _MAX_ERRORS:
        relation, current = pending.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        if relation:
            lines.append(f"{relation} {type(current).__name__}")
        lines += _own_frames(current)
        if current.__cause__ is not None:
            pending.append(("caused by", current.__cause__))
        elif current.__context__ is not None:
            pending.append(("while handling", current.__context__))
        if isinstance(current, BaseExceptionGroup):
            pending += [("grouping", member) for member in reversed(current.exceptions)]
    return lines


def _own_frames(error: BaseException) -> list[str]:
    lines = []
    entry = error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        lines.append(f"{code.co_filename}:{entry.tb_lineno} in {code.co_qualname}")
        entry = entry.tb_next
    left_out = len(lines) - 2 * _KEPT_AT_EACH_END
    if left_out > 1:
        lines[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = [f"({left_out} more frames)"]
    return lines
