"""Which folder is a workspace, and what of it a checkpoint may see."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from ...system.file_paths import ancestors, is_within
from .. import paths

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")


class Sight(NamedTuple):
    """What a sandbox may read: nothing in the real paths `hidden`, and only what `is_mounted`. By default, all."""

    hidden: tuple[str, ...] = ()
    is_mounted: Callable[[str], bool] | None = None

    def shows(self, path: str) -> bool:
        return self.is_mounted is None or self.is_mounted(path)

    def hidden_in(self, folder: str) -> list[str]:
        """The names from a folder that a checkpoint leaves out. The state of sbx is always among them."""
        own = map(os.path.realpath, (paths.state_dir(), paths.config_dir()))
        return sorted({os.path.relpath(path, folder) for path in (*self.hidden, *own) if is_within(path, folder)})


def is_among(name: str, places: set[str]) -> bool:
    """Whether a relative name is one of `places`, or lies in one. `.` holds every name."""
    if not places:
        return False
    while name and name not in places:
        name = name.rpartition("/")[0]
    return bool(name) or "." in places


def temporary_folders() -> list[str]:
    return [os.path.realpath(folder) for folder in (*_TEMPORARY, os.environ.get("TMPDIR")) if folder]


def is_too_wide(folder: str) -> bool:
    """Whether a real path is a home folder, a temporary folder or one above those, and so nobody's project."""
    return any(is_within(one, folder) for one in (os.path.realpath(os.path.expanduser("~")), *temporary_folders()))


def repository_top(folder: str) -> str | None:
    """The nearest folder with a `.git`, from this real path upwards. A home folder's holds dotfiles, and is none."""
    top = next((one for one in (folder, *ancestors(folder)) if os.path.lexists(f"{one}/.git")), None)
    return None if top is None or is_too_wide(top) else top
