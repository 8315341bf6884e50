"""Where sandboxes' kept homes and agents' logins are stored. Sandboxes write both, so nothing in them is trusted."""

from __future__ import annotations

import os

from ..policy.errors import SbxError
from ..system.trusted_programs import SYSTEM_PATH
from . import paths
from .policies.parse import check_name


def folder_of(sandbox: str) -> str:
    """Holds the sandbox's `home`, and beside it, out of the sandbox's reach, what sbx notes about that home."""
    return paths.state_path("homes", check_name(sandbox))


def home_of(sandbox: str) -> str:
    return os.path.join(folder_of(sandbox), "home")


def login_folder(agent: str) -> str:
    return paths.state_path("logins", agent)


def remove(sandbox: str) -> None:
    if not os.path.lexists(folder := folder_of(sandbox)):
        return
    import subprocess

    # Go makes its cache read-only. These programs follow no link in a tree, and no tree is too deep for them.
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        subprocess.run([*command, "--", folder], env={"PATH": os.pathsep.join(SYSTEM_PATH)}, capture_output=True)
    if os.path.lexists(folder):
        raise SbxError(f"its home, {folder}, could not be removed whole", "delete that folder")
