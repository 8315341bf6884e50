"""The folders in which a sandbox could have left a package manager or its settings. `writable` are the next run's."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ...store import sandboxes, written_folders
from ...system.file_paths import is_within


def with_programs(writable: Sequence[str] = ()) -> list[str]:
    """The folders whose programs are not asked.

    The home folder is not among them. That would shut out most managers, and protect nothing: a sandbox that had it
    could have written the shell's start-up files.
    """
    home = os.path.realpath(os.path.expanduser("~"))
    return [folder for folder in (*_current(writable), *written_folders.load()) if not is_within(home, folder)]


def with_settings(writable: Sequence[str]) -> str | None:
    """A sandbox's workspace that holds a package manager's settings, or the place for them."""
    from ...store.toolchain_settings.catalogue import settings_files

    names = (name for file in settings_files() for name in (*file.sources, f"~/{file.name}") if name)
    places = [os.path.realpath(os.path.expanduser(name)) for name in names]
    return next((folder for folder in _current(writable) if any(is_within(place, folder) for place in places)), None)


def _current(writable: Sequence[str]) -> list[str]:
    stored = (sandboxes.split_workspace(text) for sandbox in sandboxes.load_all() for text in sandbox.workspaces)
    return [*writable, *(os.path.realpath(path) for path, is_writable in stored if is_writable)]
