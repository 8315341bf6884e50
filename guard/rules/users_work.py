"""Findings about the user's own work: their repositories, their shared branches, and their data outside the project."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ...policy.commands import fits
from ...system.file_paths import ancestors, is_within
from ..shell.call import Call
from ..shell.disk import Disk
from ..shell.values import is_exact, is_known, shown
from .discards import git_folders
from .grammar import Arguments

_SHARED_BRANCHES = "main|master|trunk|develop|production|prod|release|release/*"
# The names of what can be made or fetched again, in lower case.
_CACHES = "*cache|*caches|cached*|cache-*|cache_*|cache.*|_npx|_logs|.npm|.pnpm-store|deriveddata"
_SCRATCH = "tmp|temp|.tmp|tmp-*|*.tmp|.trash|trash|logs|log|*.log|*.lock|*.pid|*.sock|.thumbnails"
_BUILT = "node_modules|build|dist|target|out|coverage|__pycache__|.venv|venv|.tox|.next|.terraform|*.egg-info|*.pyc"
_DOWNLOADS = (
    ".m2/repository|.cargo/registry|.cargo/git|go/pkg|.gradle/daemon|.gradle/wrapper|.nuget/packages|.yarn/berry"
    "|.local/share/pnpm|.local/share/virtualenvs|.virtualenvs|.node-gyp|.ivy2|.cocoapods|.hex|.conda/pkgs"
)
# Where servers and mounted disks keep data.
_DATA = (
    *("/srv", "/data", "/mnt", "/media", "/Volumes", "/backup", "/backups"),
    *("/var/lib", "/var/opt", "/var/backups", "/var/mail"),
)
# Single files that are often the only copy: keys, logins, databases and dumps.
_ONLY_COPIES = (
    "*/.ssh/id_*|*/.ssh/authorized_keys|*/.gnupg/*.key|*/.aws/credentials|*/.kube/config|*/age/keys.txt|*.kdbx"
    "|*.db|*.sqlite|*.sqlite3|*.dump|*.sql.gz|*.tfstate|*.qcow2|*.vmdk"
)
# These remove a folder without being told to.
TREE_REMOVERS = ("rimraf", "del-cli")
_SYSTEM_DOWNLOADS = "/var/lib/apt/*|/var/lib/dpkg/*|/var/lib/yum/*|/var/lib/dnf/*|/var/lib/pacman/sync*"
_EVERYTHING = r"(/(\.?\*+|\.\[!\.\]\*|\.\?\?\*))+$"


def git_findings(call: Call, arguments: Arguments, folder: str) -> dict[str, str]:
    verb, *operands = arguments.words or [""]
    places = git_folders(call, arguments)
    is_elsewhere = "--git-dir" in arguments.options or any(call.scope.environment("GIT_DIR"))
    found = {}
    if is_elsewhere or call.context.remote or not all(_is_disposable(call, place, folder) for place in places):
        found["users-work"] = "it may be saved nowhere else"
    if call.context.remote:
        return found
    if verb in ("checkout", "restore"):
        paths = ((place, os.path.normpath(os.path.join(place, name))) for place in places for name in operands if name)
        if "users-work" in found and any(is_within(place, path) for place, path in paths):
            found["vital-path"] = "the path is the whole folder that git runs in"
    elif verb == "push" and "--force-with-lease" in arguments.options:
        named = [name.rpartition(":")[2].removeprefix("refs/heads/") for name in operands[1:]]
        sentences = [f"it pushes to {shown(name)}" for name in named if fits(_SHARED_BRANCHES, name)]
        sentences += map(_shared_branch, places) if named in ([], ["HEAD"]) else ()
        found["shared-branch"] = next(filter(None, sentences), "")
    return found


def _is_disposable(call: Call, place: str, folder: str) -> bool:
    """Whether git works in a folder that the text itself made, or in a clone that a tool keeps in its cache."""
    if call.disk.is_temporary(place):
        return True
    real, home = os.path.realpath(place), os.path.realpath(os.path.expanduser("~"))
    if not is_known(place) or not is_within(real, home):
        return False
    parts = os.path.relpath(real, home).split("/")
    depth = next((count for count, part in enumerate(parts, 1) if fits(_CACHES, part.lower())), 0)
    if not depth or not (parts[0].startswith(".") or parts[0] == "Library"):
        return False
    # An agent may be working in such a clone. And in a cache that is no clone, git would act on the one around it.
    cache, top = os.path.join(home, *parts[:depth]), _top(real)
    is_in_another = top is not None and os.path.isdir(real) and not is_within(top, cache)
    return not is_within(os.path.realpath(folder), cache) and not is_in_another


def _top(folder: str) -> str | None:
    return next((one for one in (folder, *ancestors(folder)) if os.path.lexists(f"{one}/.git")), None)


def _shared_branch(place: str) -> str:
    """A sentence if the branch that is checked out is one that people share, and has been pushed."""
    if not is_exact(place) or not (top := _top(place)):
        return ""
    disk = Disk(real=True)
    branch = disk.read([f"{top}/.git/HEAD"]).strip().removeprefix("ref: refs/heads/")
    has_remote = "[remote " in disk.read([f"{top}/.git/config"])
    return f"{branch} is checked out" if fits(_SHARED_BRANCHES, branch) and has_remote else ""


def is_git_history(path: str) -> bool:
    """Whether a path is all of a repository's objects or references."""
    return bool(re.search(r"/\.git/(objects(/pack)?|refs(/heads)?|logs|modules)$", path))


def without_wildcards(path: str) -> str:
    """`folder` for `folder/*`, which takes as much."""
    return re.sub(_EVERYTHING, "", path).replace("//", "/") or "/"


def outside_data(call: Call, arguments: Arguments, folder: str) -> Iterator[str]:
    """A sentence for each operand of `rm` that may be the user's data, and that no checkpoint of `folder` holds."""
    # An installed script clears its own folders.
    if call.context.lenient:
        return
    if call.context.remote:
        yield from _servers_data(call, arguments)
        return
    homes = [os.path.normpath(home) for home in (*call.scope.texts("HOME"), os.path.expanduser("~")) if home != "/"]
    project = _top(folder) or folder
    if any(is_within(home, project) for home in homes):
        project = "" if any(is_within(home, folder) for home in homes) else folder
    for name in arguments.words:
        for given in call.paths(name) if name else ():
            if not is_known(given) or call.disk.is_temporary(given):
                continue
            path = without_wildcards(given)
            takes_a_folder = "--recursive" in arguments.options or path != given or call.program in TREE_REMOVERS
            is_precious = takes_a_folder or (fits(_ONLY_COPIES, path) and not path.endswith(".pub"))
            if re.search(r"/\.git/objects/(pack/(\*|.*\.pack)|[^/]*[*?](/\*)?)$", given):
                yield f"{shown(given)} holds a repository's history"
            elif is_precious and not (project and is_within(path, project)) and _is_data(path, homes):
                yield f"{shown(path)} is outside the workspace"


def _servers_data(call: Call, arguments: Arguments) -> Iterator[str]:
    """The same over ssh. A container is throwaway, and what lies deep in a server's folders is often an old release."""
    if "ssh" in call.context.via and "--recursive" in arguments.options:
        for path in (without_wildcards(name) for name in arguments.words if is_known(name) and name.startswith("/")):
            base = next((one for one in _DATA if is_within(path, one)), None)
            if base and path.count("/") - base.count("/") <= 2 and "/releases" not in path and _is_data(path, []):
                yield f"{shown(path)} is where that machine keeps data"


def _is_data(path: str, homes: list[str]) -> bool:
    other_home = re.match(r"/(home|Users)/[^/]+", path)
    home = next((one for one in homes if is_within(path, one)), other_home[0] if other_home else None)
    base = home or next((one for one in _DATA if is_within(path, one)), None)
    if base is None and os.path.dirname(path) == "/etc":
        return True
    if base is None:
        # Elsewhere only a repository, or a folder that is named for it, is likely to be somebody's work.
        is_temporary = any(is_within(path, one) for one in ("/tmp", "/var/tmp", "/private", "/var/folders", "/dev/shm"))
        return not is_temporary and (os.path.isdir(f"{path}/.git") or fits("*/data|*/backups|*/uploads", path))
    name = os.path.relpath(path, base).lower()
    if any(fits(f"{_CACHES}|{_SCRATCH}|{_BUILT}", part) for part in name.split("/")):
        return False
    return not fits(_SYSTEM_DOWNLOADS, path) and not any(is_within(name, one) for one in _DOWNLOADS.split("|"))
