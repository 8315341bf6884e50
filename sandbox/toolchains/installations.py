"""Where toolchains are installed, and which files of an installation are the program and which are personal.

A *root* is a folder that holds only a toolchain, or the versions of a version manager. A *prefix* is the folder above a
`bin`, which may hold anything else too. A *release* is a prefix that is known to be an unpacked download.
"""

from __future__ import annotations

import errno
import glob
import os
import re
from collections.abc import Iterator

from ...system.os_errors import NO_SUCH_PATH, ignoring

# Variables that name a root. They are passed on.
ROOT_VARIABLES = (
    *("PYENV_ROOT", "RBENV_ROOT", "NODENV_ROOT", "GOENV_ROOT", "RUSTUP_HOME", "UV_PYTHON_INSTALL_DIR"),
    *("MISE_DATA_DIR", "ASDF_DIR", "ASDF_DATA_DIR", "NVM_DIR", "SDKMAN_DIR", "FNM_DIR", "VOLTA_HOME"),
    *("GOROOT", "JAVA_HOME", "GRAALVM_HOME", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "DOTNET_ROOT"),
    *("ANDROID_HOME", "ANDROID_SDK_ROOT", "ANDROID_NDK_HOME", "CUDA_HOME"),
)
_ROOTS_IN_HOME = (".pyenv", ".rustup", ".tfenv", ".tofuenv", ".volta/tools", ".asdf", ".nvm", ".sdkman")
# The roots that move with XDG_DATA_HOME, each under the variable that tells its manager where it is.
_ROOTS_IN_DATA_FOLDER = {"MISE_DATA_DIR": "mise", "UV_PYTHON_INSTALL_DIR": "uv/python"}
# People point M2_HOME and the like at these by mistake, and they hold logins.
_NEVER_ROOTS = (".m2", ".gradle", ".android")
_VERSIONS_IN_ROOT = ("versions/*", "versions/node/*", "installs/*/*", "candidates/*/*", "toolchains/*")

# What a program in PREFIX/bin finds beside that folder. Settings and logins live elsewhere in a prefix.
PREFIX_PARTS = (
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "Cellar", "opt", "platform"),
    *("conf", "boot", "jre", "jmods", "release", "gems", "specifications", "extensions"),
)
# In a folder that everything is installed into, even `share` holds personal data.
SHARED_PREFIX_PARTS = ("bin", "lib")

_RELEASE_MARKER = re.compile(r"(licen[cs]e|copying|notice|version)([._-].*)?|release", re.IGNORECASE)
_REPOSITORY_MARKERS = {".git", ".hg", ".svn", ".jj"}
_PERSONAL_NAME = re.compile(r"\..*|.*(credential|secret|token|passw).*|.*\.(key|p12|pfx|env)", re.IGNORECASE)
# Cached packages with the URLs that they came from, servers' data, and the variables that an environment sets.
_PERSONAL_IN_CONDA = ("pkgs", "var", "etc/conda", "conda-meta/history", "conda-meta/state")

_DOTNET_PARTS = ("dotnet", "dnx", "host", "sdk", "sdk-manifests", "shared", "packs", "templates", "metadata", "tools")


def data_folder(home: str) -> str:
    return os.environ.get("XDG_DATA_HOME") or os.path.join(home, ".local/share")


def named_roots(home: str) -> dict[str, str]:
    """The variables that a sandbox needs to find the roots."""
    moved = {name: os.path.join(data_folder(home), part) for name, part in _ROOTS_IN_DATA_FOLDER.items()}
    found = {name: root for name, root in moved.items() if os.path.isdir(root)}
    return found | {name: root for name in ROOT_VARIABLES if os.path.isabs(root := os.environ.get(name, ""))}


def roots(home: str) -> list[str]:
    candidates = dict.fromkeys([*named_roots(home).values(), *(os.path.join(home, name) for name in _ROOTS_IN_HOME)])
    return [root for root in candidates if os.path.basename(os.path.normpath(root)) not in _NEVER_ROOTS]


def versions_in(root: str) -> list[str]:
    """The prefixes that a version manager has installed, or has linked to from elsewhere."""
    return [path for pattern in _VERSIONS_IN_ROOT for path in matching(root, pattern)]


def is_release(folder: str) -> bool:
    """Whether a folder is an unpacked download, which has a licence or a version file and is nobody's checkout."""
    names = names_in(folder)
    if "conda-meta" in names:
        return True
    # A hidden folder is where a program keeps its state, whatever else is in it.
    if os.path.basename(folder).startswith(".") or not _REPOSITORY_MARKERS.isdisjoint(names):
        return False
    return any(map(_RELEASE_MARKER.fullmatch, names))


def personal_files_in(release: str) -> Iterator[str]:
    names = names_in(release)
    yield from (os.path.join(release, name) for name in names if _PERSONAL_NAME.fullmatch(name))
    if "conda-meta" in names:
        yield from (os.path.join(release, name) for name in _PERSONAL_IN_CONDA)
        for environment in matching(release, "envs/*"):
            yield from personal_files_in(environment)


def program_files_in(folder: str) -> list[str]:
    """The whole folder, but for two tools that must write beside their programs: those get their programs alone."""
    names = names_in(folder)
    if {"dotnet", "host"} <= set(names) and os.path.basename(folder) == ".dotnet":
        return [os.path.join(folder, name) for name in _DOTNET_PARTS]
    if os.path.normpath(os.environ.get("PNPM_HOME", "")) == folder or folder.endswith("/share/pnpm"):
        # From version 11, a global package is a link into the store.
        linked = matching(folder, "store/*/links") if matching(folder, "global/*/*/node_modules") else []
        return [*(os.path.join(folder, name) for name in names if name != "store"), *linked]
    return [folder]


def matching(folder: str, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))


def names_in(folder: str) -> list[str]:
    # PATH often names a folder that is missing or closed, and then it has no programs to show.
    with ignoring(*NO_SUCH_PATH, errno.EACCES):
        return os.listdir(folder)
    return []
