"""Showing a sandbox the programs on PATH and the files that they need, but not the personal data beside them."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import sys
from collections.abc import Callable, Sequence

from ...store import files, paths
from ...system.file_paths import ancestors, is_within, links_on_the_way
from ...system.os_errors import NO_SUCH_PATH, ignoring
from ...system.trusted_programs import DISTRIBUTION_FOLDERS, search_path
from ..layout import Layout
from ..mount_decision import is_reserved
from . import installations

PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
SBX_FOLDERS = (PACKAGE, sys.prefix, sys.base_prefix)

# The program that a script is run by, or that it hands over to.
_SCRIPT_TARGET = re.compile(r"""(?m)(?:\A#! *|^\s*exec +["']?)(~|\$HOME|\$\{HOME\})?"?(/[^\s"']+)""")
_SCRIPT_BYTES = 2048


class Toolchains:
    """Adds the user's programs to a layout, read-only: what is on PATH, version managers' folders, and sbx itself.

    `is_denied` tells whether a filesystem rule keeps a path out.
    """

    def __init__(self, layout: Layout, home: str, is_denied: Callable[[str], object]) -> None:
        self._layout, self._home, self._is_denied = layout, home, is_denied
        self._local = os.path.join(home, ".local")
        self._prefixes: set[str] = set()

    def show_all(self) -> None:
        for root in installations.roots(self._home):
            self._show_root(root)
        for folder in dict.fromkeys(search_path()):
            if self._is_trusted(folder):
                self._show_folder_of_programs(folder)
        self._show_sbx()

    def _show_sbx(self) -> None:
        """The first process, the guard and `xdg-open` run on this Python, from this package."""
        for prefix in {sys.prefix, sys.base_prefix}:
            self._show_prefix(prefix)
        libraries = [folder for folder in sys.path if os.path.basename(folder) in ("site-packages", "dist-packages")]
        # In a checkout, the package's folder also holds a repository and whatever else lies there.
        code = [
            entry.path
            for entry in os.scandir(PACKAGE)
            if entry.name.endswith(".py") or os.path.exists(os.path.join(entry.path, "__init__.py"))
        ]
        for path in (*libraries, *code, sys.executable):
            self._show(path, needed=True)

    def _show_root(self, root: str) -> None:
        self._show_programs(root)
        for version in installations.versions_in(root):
            if not self._layout.shows(os.path.realpath(version)) and self._layout.shows(os.path.realpath(root)):
                self._show_prefix(version)

    def _show_folder_of_programs(self, folder: str) -> None:
        parent, name = os.path.split(folder)
        if name == "shims" and any(os.path.isdir(os.path.join(parent, part)) for part in ("versions", "installs")):
            self._show_root(parent)
        elif name in ("bin", "sbin", "condabin"):
            self._show_prefix(parent)
        self._show_programs(folder)
        real = os.path.realpath(folder)
        # The distribution's own folders are long, and their links stay within the system.
        if self._layout.kind(real) != "read" or real in DISTRIBUTION_FOLDERS:
            return
        # These are where people put the scripts that start a program which is unpacked elsewhere.
        has_launchers = self._is_shared(os.path.dirname(real)) or real == "/usr/local/bin"
        # PATH often names a folder that is missing or closed, and then it has no programs to show.
        with ignoring(*NO_SUCH_PATH, errno.EACCES):
            for entry in list(os.scandir(real)):
                if entry.is_symlink():
                    self._show_program(entry.path)
                elif has_launchers and entry.is_file():
                    self._show_what_script_starts(entry.path)

    def _show_what_script_starts(self, script: str) -> None:
        start = b""
        # A program may be run without being readable.
        with ignoring(*NO_SUCH_PATH, errno.EACCES), open(script, "rb") as file:
            start = file.read(_SCRIPT_BYTES)
        if start.startswith(b"#!"):
            for in_home, path in _SCRIPT_TARGET.findall(os.fsdecode(start).replace("\0", " ")):
                target = os.path.normpath(self._home + path if in_home else path)
                if os.path.dirname(target) not in DISTRIBUTION_FOLDERS:
                    # A virtual environment's Python is a link out of it, and finds its packages beside the link.
                    if os.path.isfile(os.path.join(os.path.dirname(os.path.dirname(target)), "pyvenv.cfg")):
                        self._show_prefix(os.path.dirname(os.path.dirname(target)))
                    self._show_program(target)

    def _show_program(self, path: str) -> None:
        """Show a program that a link or a script leads to, with the installation that it is part of."""
        real = os.path.realpath(path)
        if not (os.path.isfile(real) and os.access(real, os.X_OK) and self._is_trusted(path)):
            return
        folder = os.path.dirname(real)
        if modules := [above for above in ancestors(real) if os.path.basename(above) == "node_modules"]:
            self._show(modules[-1])
        elif os.path.basename(folder) == "bin":
            self._show_prefix(os.path.dirname(folder))
        elif is_within(os.path.dirname(os.path.dirname(folder)), self._local):
            self._show(folder)
        elif not self._layout.shows(real):
            self._show_programs(folder, only_known=True)
        self._show(path)

    def _show_prefix(self, prefix: str) -> None:
        real = os.path.realpath(prefix)
        if real in self._prefixes or not self._is_trusted(prefix):
            return
        self._prefixes.add(real)
        if self._is_shared(real):
            parts: Sequence[str] = installations.SHARED_PREFIX_PARTS
        else:
            parts = installations.PREFIX_PARTS
            self._show_programs(prefix, only_known=True)
        for part in parts:
            self._show(os.path.join(prefix, part))
        if os.path.exists(os.path.join(real, "pyvenv.cfg")):
            self._show_program(os.path.join(real, "bin", "python"))

    def _show_programs(self, folder: str, *, only_known: bool = False) -> None:
        """Show a folder, less what is personal in it. With `only_known`, it must be known to be an installation."""
        real = os.path.realpath(folder)
        if self._layout.shows(real):
            self._show(folder)
        elif (parts := installations.program_files_in(os.path.normpath(folder))) != [os.path.normpath(folder)]:
            for part in parts:
                self._show(part)
        elif installations.is_release(real):
            # A workspace, or a program that is shown already, may lie in a personal folder.
            personal = [path for path in installations.personal_files_in(real) if not self._layout.leads_to(path)]
            self._show(folder)
            for path in personal:
                # What a link leads to lies elsewhere, and is seen only if that place is.
                if os.path.realpath(path) == path:
                    self._layout.hide(path)
        elif not only_known:
            self._show(folder)

    def _is_shared(self, prefix: str) -> bool:
        return prefix == self._local or is_within(self._home, prefix)

    def _show(self, path: str, *, needed: bool = False) -> None:
        real = os.path.realpath(path)
        if not (os.path.isdir(real) or os.path.isfile(real)) or not os.access(real, os.R_OK):
            return
        too_wide = is_within(self._home, real) or real == self._local or is_reserved(real) or real in self._layout
        if too_wide and not self._layout.shows(real):
            return
        if needed or (self._is_trusted(path) and not self._is_denied(real)):
            self._layout.keep_links(path)
            if not self._layout.shows(real):
                self._layout.share(real, "read")

    def _is_trusted(self, path: str) -> bool:
        return is_trusted(path, self._layout)


def is_trusted(path: str, layout: Layout) -> bool:
    """A link in a workspace may have been planted by an earlier sandbox, to have a secret mounted."""
    return all(layout.kind(link) != "write" for link in links_on_the_way(path))


def mount_copy(layout: Layout, path: str, text: str) -> None:
    """Show a text at a path, read-only. A mount needs a file on the host, which is named for its content and shared."""
    content = os.fsencode(text)
    copy = paths.state_path("settings-copies", hashlib.sha256(content).hexdigest()[:32])
    if not files.exists(copy):
        files.write_atomic(copy, content)
    layout.own(path, "--ro-bind", copy)
