"""Finding the files that a checkpoint holds: those that git tracks, and those that it does not ignore."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from functools import cached_property

from ...policy.errors import SbxError
from .plain_git import GitFailed, PlainGit, names_in
from .repository import Repository
from .workspace import Sight, is_among, repository_top

MAX_FILES = 500_000
MAX_REPOSITORIES = 200
# A folder that is no repository often has no `.gitignore`, and these can always be made again.
CACHE_FOLDERS = (
    *("node_modules", "__pycache__", ".venv", ".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    *(".gradle", ".next", ".nuxt", ".turbo", ".parcel-cache"),
)
# An entry of `git ls-files -t --stage --others -z`: an untracked name, or a tracked one after its mode and object.
_ENTRY = re.compile(r"(?:\? |[^\t]*\t)([^\0]*)\0")
_SUBMODULE = re.compile(rb" 160000 \w+ \d\t([^\0]*)\0")


class Listing:
    """The names in a folder and in the repositories inside it, from that folder on. `within` narrows it to one path.

    `excludes` are the patterns that git applied besides those in `.gitignore` files, which start at `repository.top`.
    """

    def __init__(self, git: PlainGit, folder: str, scratch: str, sight: Sight, within: str = ".") -> None:
        self.hidden = set(sight.hidden_in(folder))
        self._git, self._folder, self._scratch, self._sight = git, folder, scratch, sight
        self._users_excludes = _users_excludes(git)
        self.repository = Repository(git, repository_top(folder) or folder, scratch, sight)
        self.excludes = self._excludes_of(self.repository)
        # Git's output for each repository, by the prefix that its names need.
        self._outputs: dict[str, bytes] = {}
        self._add(self.repository, "", within)

    @cached_property
    def digest(self) -> str:
        """A value that is the same for two listings only if their names are."""
        hashed = hashlib.sha1(ascii(sorted(self.hidden)).encode(), usedforsecurity=False)
        for prefix, output in self._outputs.items():
            hashed.update(b"\0\0" + os.fsencode(prefix) + b"\0")
            hashed.update(output)
        return hashed.hexdigest()

    @cached_property
    def names(self) -> set[str]:
        found = {prefix + name for prefix, text in self._outputs.items() for name in _ENTRY.findall(os.fsdecode(text))}
        if len(found) > MAX_FILES:
            raise SbxError(f"it has more than {MAX_FILES:,} files", "have git ignore the large folders")
        return {name for name in found if not name.endswith("/") and not is_among(name, self.hidden)}

    def changed_among(self, names: Sequence[str]) -> set[str]:
        """Those that git may track, and whose size or times are not what its index has."""
        if not self.repository.exists:
            return set(names)
        git = self.repository.git.in_tree(self.repository.top, self._folder)
        inner = {prefix.rstrip("/") for prefix in self._outputs if prefix}
        # Any tag but `H` means a conflict, or a file that git was told not to look at.
        tagged = names_in(git.run("ls-files", "-z", "-v", "--cached"))
        doubtful = {line[2:] for line in tagged if not line.startswith("H ")}
        doubtful |= {*names_in(git.run("diff-files", "-z", "--name-only", "--relative", "--ignore-submodules"))}
        return {name for name in names if name in doubtful or is_among(name, inner)}

    def _add(self, repository: Repository, prefix: str, within: str) -> None:
        if len(self._outputs) >= MAX_REPOSITORIES:
            raise SbxError(f"it holds more than {MAX_REPOSITORIES} repositories", "have git ignore their folder")
        with open(excludes := f"{self._scratch}/excludes", "wb") as file:
            file.write(self._excludes_of(repository))
        git = repository.git.in_tree(repository.top, os.path.join(self._folder, prefix))
        options = ("-z", "-t", "--stage", "--others", "--exclude-per-directory=.gitignore", "-X", excludes)
        narrowed = ("--", within) if within != "." else ()
        try:
            output = git.run("ls-files", *options, *narrowed)
        except GitFailed:
            # An index that is damaged, or that needs the repository's objects, must not stand in the way of an undo.
            output = git.using(GIT_INDEX_FILE=f"{self._scratch}/no-index").run("ls-files", *options, *narrowed)
        self._outputs[prefix] = output
        for name in dict.fromkeys(prefix + os.fsdecode(one) for one in _inner_repositories(output)):
            top = f"{self._folder}/{name}"
            is_folder = os.path.realpath(top) == top and os.path.isdir(top) and os.access(top, os.X_OK)
            if is_folder and not is_among(name, self.hidden):
                self._add(Repository(self._git, top, self._scratch, self._sight), f"{name}/", ".")

    def _excludes_of(self, repository: Repository) -> bytes:
        own = repository.excludes() if repository.exists else "".join(f"{one}/\n" for one in CACHE_FOLDERS).encode()
        return self._users_excludes + b"\n" + own


def _inner_repositories(output: bytes) -> Iterator[bytes]:
    """Git names a submodule or another repository, and does not look into it."""
    if b" 160000 " in output:
        yield from _SUBMODULE.findall(output)
    if b"/\0" in output:
        yield from (entry[2:-1] for entry in output.split(b"\0") if entry.startswith(b"? ") and entry.endswith(b"/"))


def _users_excludes(git: PlainGit) -> bytes:
    """The user's own ignore file, which their own config may name."""
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
    asked = subprocess.run(
        [git.program, "config", "--global", "--includes", "--path", "core.excludesFile"],
        env={"GIT_DIR": os.devnull, **{name: os.environ[name] for name in names if name in os.environ}},
        cwd="/",
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", "ignore")
    path = os.fsdecode(asked.stdout).removesuffix("\n") or usual
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(1 << 20).removeprefix(b"\xef\xbb\xbf")
