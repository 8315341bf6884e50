"""Finding the system's own tools."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

SYSTEM_PATH = ("/usr/sbin", "/usr/bin", "/sbin", "/bin", "/usr/local/sbin", "/usr/local/bin")


def is_within(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies below it. Both are absolute and in normal form."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def search_path() -> list[str]:
    """The absolute folders of PATH."""
    return [os.path.normpath(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]


def find_program(name: str, distrusted: Sequence[str] = ()) -> str | None:
    """The system's folders come first: PATH may lack sbin, or begin with a folder that a sandbox can write to."""
    others = [folder for folder in search_path() if not any(is_within(folder, root) for root in distrusted)]
    return shutil.which(name, path=os.pathsep.join([*SYSTEM_PATH, *others]))
