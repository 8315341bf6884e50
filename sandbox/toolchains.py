"""Showing a sandbox the programs on PATH and the files that they need, but not the personal data beside them."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable

from ..system.file_paths import ancestors, is_within, links_on_the_way
from ..system.os_errors import NO_SUCH_PATH, ignoring
from ..system.trusted_programs import DISTRIBUTION_FOLDERS, search_path
from .layout import Layout
from .mount_decision import is_reserved

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
SBX_FOLDERS = (PACKAGE, sys.prefix, sys.base_prefix)

# Variables that name the folder of a version manager or a toolchain. They are passed on.
ROOT_VARIABLES = ("PYENV_ROOT", "RBENV_ROOT", "NODENV_ROOT", "RUSTUP_HOME", "GOROOT", "JAVA_HOME", "DOTNET_ROOT")

# Where managers keep the versions that a shim, or a virtual environment in a workspace, leads to.
_MANAGED = (
    ".pyenv",
    ".rustup",
    ".tfenv",
    ".tofuenv",
    ".tool-versions",
    ".volta/tools",
    ".local/share/uv/python",
)
# What a program in PREFIX/bin finds beside that folder. Settings and logins live elsewhere in a prefix.
_PREFIX_PARTS = (
    *("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"),
    *("conda-meta", "Cellar", "opt", "platform", "conf", "release"),
)
# In a folder that everything is installed into, even `share` holds personal data.
_SHARED_PREFIX_PARTS = ("bin", "lib")


class Toolchains:
    """Adds the user's programs to a layout, read-only: what is on PATH, version managers' folders, and sbx itself.

    `is_denied` tells whether a filesystem rule keeps a path out.
    """

    def __init__(self, layout: Layout, home: str, is_denied: Callable[[str], object]) -> None:
        self._layout, self._home, self._is_denied = layout, home, is_denied
        self._local = os.path.join(home, ".local")
        self._prefixes: set[str] = set()

    def show_all(self) -> None:
        roots = [root for name in ROOT_VARIABLES if os.path.isabs(root := os.environ.get(name, ""))]
        for root in (*roots, *(os.path.join(self._home, name) for name in _MANAGED)):
            self._show(root)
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

    def _show_folder_of_programs(self, folder: str) -> None:
        parent, name = os.path.split(folder)
        if name == "shims" and any(os.path.isdir(os.path.join(parent, part)) for part in ("versions", "installs")):
            self._show(parent)
        elif name == "bin":
            self._show_prefix(parent)
        self._show(folder)
        real = os.path.realpath(folder)
        # The distribution's own folders are long, and their links stay within the system.
        if self._layout.kind(real) == "read" and real not in DISTRIBUTION_FOLDERS:
            # PATH often names a folder that is missing or closed, and then it has no programs to show.
            with ignoring(*NO_SUCH_PATH, errno.EACCES):
                for link in [entry.path for entry in os.scandir(real) if entry.is_symlink()]:
                    self._show_linked_program(link)

    def _show_linked_program(self, link: str) -> None:
        real = os.path.realpath(link)
        if not (os.path.isfile(real) and os.access(real, os.X_OK) and self._is_trusted(link)):
            return
        folder = os.path.dirname(real)
        if modules := [above for above in ancestors(real) if os.path.basename(above) == "node_modules"]:
            self._show(modules[-1])
        elif os.path.basename(folder) == "bin":
            self._show_prefix(os.path.dirname(folder))
        elif is_within(os.path.dirname(os.path.dirname(folder)), self._local):
            self._show(folder)
        self._show(link)

    def _show_prefix(self, prefix: str) -> None:
        real = os.path.realpath(prefix)
        if real in self._prefixes:
            return
        self._prefixes.add(real)
        shared = real == self._local or is_within(self._home, real)
        for part in _SHARED_PREFIX_PARTS if shared else _PREFIX_PARTS:
            self._show(os.path.join(prefix, part))
        if os.path.exists(os.path.join(real, "pyvenv.cfg")):
            self._show_linked_program(os.path.join(real, "bin", "python"))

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
        """A link in a workspace may have been planted by an earlier sandbox, to have a secret mounted."""
        return all(self._layout.kind(link) != "write" for link in links_on_the_way(path))
