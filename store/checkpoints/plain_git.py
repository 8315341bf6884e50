"""Running git with no settings but ours, since a config can name programs to run."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.text import printable
from ...system.trusted_programs import find_program

_NO_CONFIG = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
# Names that only Windows or macOS would mistake for `.git` are ordinary files here. `.git` itself is always refused.
_CONFIG = """[core]
repositoryformatversion = 1
protectNTFS = false
protectHFS = false
quotePath = false
compression = 1
[extensions]
objectformat = {}
"""
# These beat every `.gitattributes` in a workspace, so git compares a file's bytes as they are.
_ATTRIBUTES = "* -text -eol -crlf -filter -ident -working-tree-encoding !diff\n"


class GitFailed(SbxError):
    """A git command that ended with an error."""


class OutOfTime(SbxError):
    """Work on a checkpoint that was given up at its deadline."""

    def __init__(self) -> None:
        super().__init__("it took too long", "have git ignore the large folders, or try again to go on from there")


class PlainGit(NamedTuple):
    """The git program, bound to a git folder of ours.

    Every command ends by `deadline`, a `time.monotonic` value. It holds the descriptors in `locks`, so that a lock
    stays taken while a git whose parent was killed is still writing.
    """

    program: str
    deadline: float
    variables: Mapping[str, str] = {}
    folder: str = "/"
    locks: tuple[int, ...] = ()

    @classmethod
    def find(cls, seconds: float, distrusted: Sequence[str]) -> PlainGit:
        if not (program := find_program("git", distrusted)):
            raise SbxError("git is not installed", "install git")
        return cls(program, time.monotonic() + seconds)

    def using(self, **variables: str) -> PlainGit:
        return self._replace(variables={**self.variables, **variables})

    def in_tree(self, top: str, folder: str = "") -> PlainGit:
        """The same git with a working tree, started in `folder` if that is not the top."""
        return self.using(GIT_WORK_TREE=top)._replace(folder=folder or top)

    def make_folder(self, path: str, hashing: str = "sha1") -> PlainGit:
        """Make an empty git folder, as `git init` would with no template, and give the git that uses it."""
        # HEAD comes last, so a folder that has one is whole.
        if not os.path.exists(f"{path}/HEAD"):
            for name in ("objects", "refs", "info"):
                os.makedirs(f"{path}/{name}", 0o700, exist_ok=True)
            texts = {"config": _CONFIG.format(hashing), "info/attributes": _ATTRIBUTES, "new": "ref: refs/heads/none\n"}
            for name, text in texts.items():
                with open(f"{path}/{name}", "w") as file:
                    file.write(text)
            os.replace(f"{path}/new", f"{path}/HEAD")
        return self.using(GIT_DIR=path)

    def run(self, *arguments: str, given: bytes = b"", also_fine: int = 0) -> bytes:
        with self.started(*arguments) as process:
            return self.finish(process, given, also_fine)

    @contextmanager
    def started(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        """A git that is running. It is killed if it has not ended when the block does."""
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [self.program, *arguments],
            env={**_NO_CONFIG, **self.variables},
            cwd=self.folder,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            pass_fds=self.locks,
            # In a session of its own, git does not get the Ctrl-C that is meant for a sandbox.
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def finish(self, process: subprocess.Popen[bytes], given: bytes = b"", also_fine: int = 0) -> bytes:
        """Send the rest of the input, and give the output. `also_fine` is an exit status that means no error."""
        try:
            output, errors = process.communicate(given, timeout=max(self.deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise OutOfTime from None
        if process.returncode not in (0, also_fine):
            cause = os.fsdecode(errors).strip().partition("\n")[0]
            raise GitFailed(f"git failed: {printable(cause, 200)}")
        return output

    def blobs(self, object_ids: Sequence[str], limit: int) -> Iterator[bytes]:
        """The content of each object in turn. One that is missing, or longer than `limit`, is an error."""
        asked = "".join(f"{one}\n" for one in object_ids).encode()
        sizes = self.run("cat-file", "--batch-check=%(objectsize)", given=asked).splitlines() if asked else []
        if not all(size.isdigit() and int(size) <= limit for size in sizes):
            raise GitFailed(f"a file's content is missing, or larger than {limit >> 20} MiB")
        batch, total = [], 0
        for place, (object_id, size) in enumerate(zip(object_ids, sizes, strict=True), 1):
            batch.append(object_id)
            total += int(size)
            if total >= limit or place == len(object_ids):
                yield from _contents(self.run("cat-file", "--batch=%(objectsize)", given="\n".join(batch).encode()))
                batch, total = [], 0


def _contents(output: bytes) -> Iterator[bytes]:
    position = 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        end = start + int(output[position:start])
        yield output[start:end]
        position = end + 1


def names_in(output: bytes) -> list[str]:
    """The fields of git's output with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


class Entry(NamedTuple):
    """A file in a tree or an index. One that is not there has the mode `ABSENT.mode`."""

    mode: str
    object_id: str


ABSENT = Entry("000000", "0" * 40)
PLAIN_MODE, PROGRAM_MODE, LINK_MODE, SUBMODULE_MODE = "100644", "100755", "120000", "160000"


def differences(output: bytes) -> dict[str, tuple[Entry, Entry]]:
    """Each name in git's raw diff output with `-z`, with its entries before and after."""
    fields = names_in(output)
    found = {}
    for head, name in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _status = head.removeprefix(":").split()
        found[name] = Entry(old_mode, old_id), Entry(new_mode, new_id)
    return found
