"""Giving a sandbox the settings of the user's toolchains, less their logins."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...policy.errors import SbxError
from ...store import files
from ...store.toolchain_settings import catalogue
from ...store.toolchain_settings.cleaning import Cleaner
from ...store.toolchain_settings.logins import is_login_name, without_logins
from ...store.toolchain_settings.model import SettingsFile, why_invalid
from ...system.file_paths import ancestors, is_within
from ...system.trusted_programs import search_path
from ..layout import Layout
from . import adjustments, installations
from .mounts import is_trusted, mount_copy

# Tools that read settings from their own prefix, and whose entry on PATH may be a link into it.
_READ_THEIR_PREFIX = ("node", "mvn", "gradle", "go", "ruby")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")
_ON_LOOPBACK = re.compile(
    r"(\w+\+)?http(?P<secure>s)?://(localhost|127\.0\.0\.1|\[::1\])(:(?P<port>\d{1,5}))?(/|$)", re.IGNORECASE
)
# Parsers raise these for a document of the wrong shape, or one that is nested without end.
_INVALID = (ValueError, RecursionError)


class Carried(NamedTuple):
    """What a sandbox gets of the toolchains' settings.

    `home_files` are texts by their names in its home folder. `certificates` are the roots that the settings name, for
    its CA bundle. `host_ports` are those of the mirrors on the host's loopback, which must keep their address inside,
    as their pages and lock files repeat it. `warnings` name the files that had to be left behind.
    """

    variables: dict[str, str]
    home_files: dict[str, str]
    certificates: str
    host_ports: tuple[int, ...]
    warnings: list[str]


def carry(
    layout: Layout, folders: Sequence[str], variables: Mapping[str, str], is_denied: Callable[[str], object]
) -> Carried:
    """Read the settings, and add to `layout` the copies that do not belong in the home folder.

    `folders` are the starting folder and the workspaces. `variables` are the sandbox's others, with HOME and PATH.
    """
    copier = _Copier(layout, folders, variables, is_denied)
    prefixes = _prefixes(layout, variables["HOME"])
    for file in catalogue.settings_files():
        copier.copy_the_users(file)
        for path in (*file.system, *(os.path.join(prefix, name) for prefix in prefixes for name in file.in_prefix)):
            copier.copy_in_place(file, path)
        for path in _above(folders, file.above):
            copier.copy_in_place(file, path)
    copier.hide_login_files()
    passed = catalogue.variables(copier.new_cleaner()) | installations.named_roots(variables["HOME"])
    sandbox = adjustments.Sandbox(layout, folders, variables["HOME"], variables["PATH"], passed, copier.home_files)
    adjustments.apply(sandbox)
    return Carried(passed, copier.home_files, copier.certificates(), copier.host_ports(), copier.warnings)


def _prefixes(layout: Layout, home: str) -> list[str]:
    """The prefixes of the programs that the sandbox can run and cannot change."""
    programs = filter(None, (shutil.which(name, path=os.pathsep.join(search_path())) for name in _READ_THEIR_PREFIX))
    roots = installations.roots(home)
    found = [
        *map(os.path.dirname, search_path()),
        *(os.path.dirname(os.path.dirname(os.path.realpath(program))) for program in programs),
        *roots,
        *(version for root in roots for version in installations.versions_in(root)),
    ]
    found += [environment for prefix in found for environment in installations.matching(prefix, "envs/*")]
    real = dict.fromkeys(map(os.path.realpath, found))
    return [prefix for prefix in real if prefix != home and layout.kind(os.path.join(prefix, "bin")) == "read"]


def _above(folders: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    """The files of these names above the workspaces. A sandbox with a wider workspace may have planted a link there."""
    for folder in dict.fromkeys(above for start in folders for above in ancestors(start)):
        for path in (os.path.join(folder, name) for name in names):
            if os.path.isfile(path) and os.path.realpath(path) == path:
                yield path


class _Copier:
    """Makes the clean copies for one sandbox, and puts each where its tool looks."""

    def __init__(
        self, layout: Layout, folders: Sequence[str], variables: Mapping[str, str], is_denied: Callable[[str], object]
    ) -> None:
        self.home_files: dict[str, str] = {}
        self.warnings: list[str] = []
        self._layout, self._folders, self._variables, self._is_denied = layout, folders, variables, is_denied
        self._home = variables["HOME"]
        self._cleaners: list[Cleaner] = []

    def new_cleaner(self) -> Cleaner:
        self._cleaners.append(Cleaner(self._variables))
        return self._cleaners[-1]

    def copy_the_users(self, file: SettingsFile) -> None:
        # A service account may have no home folder, or one that is closed to it.
        if not (os.path.isdir(home := os.path.expanduser("~")) and os.access(home, os.X_OK)):
            return
        sources = []
        try:
            sources = list(filter(self._may_read, map(os.path.abspath, file.user_files())))
            if text := file.cleaned(sources, self.new_cleaner()):
                self.home_files[file.name] = text
        except (SbxError, *_INVALID) as error:
            cause = str(error) if isinstance(error, SbxError) else why_invalid(error)
            self.warnings.append(f"your settings for ~/{file.name} are not copied into the sandbox: {cause}")
        if self._layout.shows(self._home):
            for path in sources:
                self._cover(file, os.path.realpath(path))

    def copy_in_place(self, file: SettingsFile, path: str) -> None:
        """A file that the sandbox would not see gets a copy. One that it would see is covered if it holds a login."""
        if not (os.path.isfile(path) and os.access(path, os.R_OK) and self._may_read(path)):
            return
        real = os.path.realpath(path)
        if any(is_within(real, folder) for folder in self._folders):
            return
        if self._layout.shows(real):
            self._cover(file, real)
        elif (self._layout.kind(real) != "hidden" or real in self._layout) and (text := self._read(file, real)[0]):
            if self._layout.kind(real) == "own" and is_within(real, self._home):
                self.home_files.setdefault(os.path.relpath(real, self._home), text)
            else:
                mount_copy(self._layout, real, text)

    def hide_login_files(self) -> None:
        for name in catalogue.LOGIN_FILES:
            self._layout.hide(os.path.realpath(os.path.join(self._home, name)), but=self._folders)

    def certificates(self) -> str:
        named = dict.fromkeys(path for cleaner in self._cleaners for path in cleaner.ca_files if os.path.isabs(path))
        found: list[str] = []
        for path in filter(self._may_read, filter(os.path.isfile, named)):
            try:
                found += _CERTIFICATE.findall(files.read_text(path))
            except SbxError as error:
                self.warnings.append(f"the certificates that your settings name are not trusted inside: {error}")
        return "".join(f"{certificate}\n" for certificate in dict.fromkeys(found))

    def host_ports(self) -> tuple[int, ...]:
        found = filter(None, (_ON_LOOPBACK.match(url) for cleaner in self._cleaners for url in cleaner.urls))
        ports = {int(url["port"] or (443 if url["secure"] else 80)) for url in found}
        return tuple(sorted(port for port in ports if 0 < port < 65536))

    def _cover(self, file: SettingsFile, path: str) -> None:
        if self._layout.shows(path) and path not in self._folders:
            text, has_login = self._read(file, path)
            if has_login:
                mount_copy(self._layout, path, text)

    def _read(self, file: SettingsFile, path: str) -> tuple[str, bool]:
        """A file's clean text, and whether it may hold a login."""
        cleaner, text = self.new_cleaner(), None
        try:
            text = files.read_text(path)
            cleaned = file.clean(text, cleaner)
        except (SbxError, *_INVALID):
            self.warnings.append(f"the settings in {path} are not valid, or cannot be read")
            return "", text is None or is_login_name(text) or without_logins(text) != text
        # A login may also be in a line that was commented out.
        return cleaned, cleaner.met_login or bool(re.search(r"://[^/\s]+@|_auth\w*\s*=", text))

    def _may_read(self, path: str) -> bool:
        is_denied = self._is_denied(path) or self._is_denied(os.path.realpath(path))
        return is_trusted(path, self._layout) and not is_denied
