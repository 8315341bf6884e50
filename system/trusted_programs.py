"""Finding the host's own tools, and not those that a sandbox has left on PATH."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

from .file_paths import is_within, links_on_the_way

DISTRIBUTION_FOLDERS = ("/usr/sbin", "/usr/bin", "/sbin", "/bin")
SYSTEM_PATH = (*DISTRIBUTION_FOLDERS, "/usr/local/sbin", "/usr/local/bin")


def search_path(distrusted: Sequence[str] = ()) -> list[str]:
    """The absolute folders of PATH, but for those that lie in or lead through the `distrusted` real paths."""
    folders = (os.path.normpath(folder) for folder in os.get_exec_path() if os.path.isabs(folder))
    return [folder for folder in folders if not _touches(folder, distrusted)]


def find_program(name: str, distrusted: Sequence[str] = ()) -> str | None:
    """The system's folders come first: PATH may lack sbin, or begin with a folder that a sandbox can write to."""
    return shutil.which(name, path=os.pathsep.join([*SYSTEM_PATH, *search_path(distrusted)]))


def distrust(folders: Sequence[str]) -> list[str]:
    """Take what is in these folders off this process's PATH, and so off its children's. Gives what was taken."""
    before, kept = search_path(), search_path(folders)
    os.environ["PATH"] = os.pathsep.join(kept or SYSTEM_PATH)
    return [folder for folder in before if folder not in kept]


def _touches(path: str, folders: Sequence[str]) -> bool:
    places = (os.path.realpath(path), *links_on_the_way(path)) if folders else ()
    return any(is_within(place, folder) for place in places for folder in folders)
