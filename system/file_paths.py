"""How paths relate to each other."""

from __future__ import annotations

import os
from collections.abc import Iterator

_MAX_LINKS = 40


def is_within(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies below it. Both are absolute and in normal form."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the root."""
    while (path := os.path.dirname(path)).strip("/"):
        yield path


def links_on_the_way(path: str) -> dict[str, str]:
    """Each link that resolving an absolute path passes through, with its text."""
    links: dict[str, str] = {}
    here, ahead = "/", path.split("/")
    for _ in range(_MAX_LINKS):
        while ahead and not os.path.islink(here):
            here = os.path.normpath(os.path.join(here, ahead.pop(0)))
        if not os.path.islink(here):
            break
        text = links[here] = os.readlink(here)
        here, ahead = "/" if text.startswith("/") else os.path.dirname(here), text.split("/") + ahead
    return links
