"""Reading a repository's index and the files that it lists, with none of the repository's own config."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...system import real_paths
from .program import Git, GitError, config_text
from .repository import Repository

_MAX_INDEX_BYTES = 512 << 20
# One entry of `git ls-files --stage --debug -z`.
_ENTRY = re.compile(
    rb"(\d+) (\w+) (\d)\t([^\0]*)\0.*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)\tflags: ([0-9a-f]+)\n"
)
_SKIP_WORKTREE, _INTENT_TO_ADD = 1 << 30, 1 << 29


class Entry(NamedTuple):
    """A tracked file. `stage` is 0 unless it has a conflict. It `is_absent` if git expects no content on the disk."""

    mode: bytes
    object_id: bytes
    stage: int
    modified_ns: int
    size: int
    is_absent: bool


class Index:
    """A copy of a repository's index, in an empty git folder at `scratch` that borrows the repository's objects."""

    def __init__(self, git: Git, repository: Repository, scratch: str) -> None:
        self.path = f"{repository.git_folder}/index"
        self._git, self._repository, self.scratch = git, repository, Path(scratch)
        self._variables = {"GIT_DIR": scratch, "GIT_OBJECT_DIRECTORY": f"{repository.common}/objects"}
        hashing = dict(git.settings(f"{repository.common}/config")).get("extensions.objectformat", "sha1")
        (self.scratch / "refs").mkdir()
        (self.scratch / "HEAD").write_text("ref: refs/heads/none\n")
        config = config_text([("core.repositoryformatversion", "1"), ("extensions.objectformat", hashing)])
        (self.scratch / "config").write_bytes(os.fsencode(config))

    def read(self, *paths: str) -> dict[str, Entry]:
        """Copy the index afresh, and give its entries by their paths from the top: all, or those within `paths`."""
        for file in real_paths.children(self._repository.git_folder):
            if file.name == "index" or file.name.startswith("sharedindex."):
                if (content := real_paths.read(file.path, _MAX_INDEX_BYTES)) is None:
                    raise GitError(f"{file.path} cannot be read")
                (self.scratch / file.name).write_bytes(content)
        variables = {**self._variables, "GIT_LITERAL_PATHSPECS": "1"}
        listing = self._git.run("ls-files", "--stage", "--debug", "-z", "--", *paths, variables=variables)
        found = _ENTRY.findall(listing)
        if len(found) != listing.count(b"\0"):
            raise GitError("git lists its index in a form that is not known")
        return {
            os.fsdecode(path): Entry(
                mode,
                object_id,
                int(stage),
                int(seconds) * 10**9 + int(nanoseconds),
                int(size),
                bool(int(flags, 16) & (_SKIP_WORKTREE | _INTENT_TO_ADD)),
            )
            for mode, object_id, stage, path, seconds, nanoseconds, size, flags in found
        }

    def write_out(self, paths: Iterable[str], stage: int, folder: str) -> None:
        """Write the files of the last `read` into a folder."""
        options = [f"--stage={stage}"] if stage else []
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        variables = {**self._variables, "GIT_WORK_TREE": folder}
        self._git.run(
            "checkout-index", "-f", *options, "-z", "--stdin", given=names, variables=variables, folder=folder
        )
