"""Telling the user of what the host may run and no mount could protect, such as the hooks of a new repository."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from ...policy.text import printable
from ...store import files
from ...system import real_paths
from ...system.file_paths import is_within
from ..git.program import Git
from ..layout import Layout
from . import harmless
from .survey import Role, Survey

_MAX_NAMED = 8
_MAX_FILES_IN_A_FOLDER = 2000

# What is worth comparing of a path: the files in it with their stamps, or a config file's suspect settings.
_State = set[tuple[str, object]]


class Baseline:
    """The paths of a survey as they were when the run began."""

    def __init__(self, git: Git | None, layout: Layout, survey: Survey) -> None:
        self._git, self._layout = git, layout
        self._states = {spelt: self._state(spelt, found.role) for spelt, found in survey.found.items()}

    def changes(self, survey: Survey, lost: Collection[str]) -> Iterator[str]:
        """Compare a survey that was made after the run. The paths in `lost` were for a time without their mounts."""
        changed: list[str] = []
        for spelt, found in survey.found.items():
            path = os.path.realpath(spelt)
            if self._layout.kind(path) == "write" or any(is_within(path, one) for one in lost):
                new = self._state(spelt, found.role) - self._states.get(spelt, set())
                changed += sorted(name for name, _ in new)
        if names := list(dict.fromkeys(changed)):
            more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
            listed = ", ".join(printable(name, 300) for name in names[:_MAX_NAMED])
            yield f"these can make the host run a program, and are new or changed since the run began: {listed}{more}"

    def _state(self, spelt: str, role: Role) -> _State:
        path = os.path.realpath(spelt)
        if role in (Role.CONFIG, Role.REPOSITORY_CONFIG) and self._git:
            # The part between a key's dots may be a URL with a login.
            suspect = harmless.suspect(self._git.settings(path))
            return {(f"{harmless.without_logins(key)} in {spelt}", value) for key, value in suspect}
        if role is Role.POINTER:
            # The survey has followed it, to the hooks and the config that matter.
            return set()
        inner = (file for file in _files_in(path) if not (role is Role.HOOKS and file.endswith(".sample")))
        return {(spelt + file.removeprefix(path), files.stamp(file)) for file in inner}


def _files_in(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path] if os.path.exists(path) else []
    found: list[str] = []
    folders = [path]
    while folders and len(found) < _MAX_FILES_IN_A_FOLDER:
        for entry in real_paths.children(folders.pop(0)):
            (folders if entry.is_dir(follow_symlinks=False) else found).append(entry.path)
    return found
