"""The git folder that holds one folder's checkpoints."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from ...policy.errors import SbxError
from .. import files
from . import catalogue
from .catalogue import Checkpoint, Kind
from .plain_git import PROGRAM_MODE, Entry, OutOfTime, PlainGit, names_in

MAX_FILE_BYTES = 100 << 20
MAX_CHECKPOINT_BYTES = 2 << 30
MAX_STORE_BYTES = 5 << 30
# Checkpoints leave the disk this much room.
_SPARE_BYTES = 256 << 20
# Finding the objects that nothing needs takes a while, so it waits until this many checkpoints have been dropped.
_DROPS_BEFORE_TIDYING = 50
_LOCK_POLL_SECONDS = 0.02


class Allowance:
    """How many more bytes may be stored. `reason` is the error once they are used up."""

    def __init__(self, size: int, reason: str) -> None:
        self._left, self._reason = size, reason

    def spend(self, size: int) -> None:
        if size > self._left:
            raise SbxError(self._reason, "have git ignore the large files")
        self._left -= size


class ObjectStore:
    """The locked store of one folder. `scratch` is a private folder in it, which lasts as long as the lock."""

    def __init__(self, git: PlainGit, path: str, allowances: Sequence[Allowance]) -> None:
        self.path, self.scratch = path, f"{path}/scratch"
        self.git = git.make_folder(path)
        own = Allowance(MAX_CHECKPOINT_BYTES, f"it has more than {MAX_CHECKPOINT_BYTES >> 30} GiB of new content")
        room = Allowance(shutil.disk_usage(path).free - _SPARE_BYTES, "the disk of the state folder is nearly full")
        self._allowances = (own, room, *allowances)

    def usual_permissions(self, mode: str) -> int:
        """Those of a file with this git mode, unless a checkpoint names others."""
        return self._left_by_umask & (0o777 if mode == PROGRAM_MODE else 0o666)

    @cached_property
    def _left_by_umask(self) -> int:
        """The permissions of a new folder when the store was made. Most of the user's files agree with them."""
        if not files.exists(path := f"{self.path}/permissions"):
            os.mkdir(sample := f"{self.scratch}/sample")
            files.write_atomic(path, f"{os.stat(sample).st_mode & 0o777:o}")
        return int(files.read_text(path), 8)

    def spend(self, size: int) -> None:
        for allowance in self._allowances:
            allowance.spend(size)

    def add(self, contents: Iterable[bytes]) -> None:
        """Store blobs, whose IDs `blob_id` gives."""
        stream = bytearray()
        for content in contents:
            self.spend(len(content))
            stream += b"blob\ndata %d\n" % len(content)
            stream += content
        if stream:
            self.git.run("fast-import", "--quiet", "--depth=0", given=bytes(stream))

    def text(self, object_id: str) -> bytes:
        return self.git.run("cat-file", "blob", object_id)

    def entries(self, tree: str) -> dict[str, Entry]:
        lines = (line.partition("\t") for line in names_in(self.git.run("ls-tree", "-r", "-z", tree)))
        return {name: Entry(head[:6], head[-40:]) for head, _, name in lines}

    def overlay(self, tree: str, entries: Mapping[str, Entry]) -> str:
        """A tree like `tree`, but with these entries."""
        if not entries:
            return tree
        git = self.git.using(GIT_INDEX_FILE=f"{self.scratch}/overlay")
        git.run("read-tree", tree)
        self.spend(os.path.getsize(f"{self.scratch}/overlay"))
        set_entries(git, entries)
        return git.run("write-tree").decode().strip()

    def record(self, checkpoint: Checkpoint) -> Checkpoint:
        """Add a checkpoint, unless the latest is the same. A hook and a shim both see one command."""
        known = catalogue.read(self.path)
        same = [one for one in known if _content(one) == _content(checkpoint)]
        # An earlier one that holds the same gives its place and its ID to the new one.
        checkpoint = checkpoint._replace(id=same[-1].id) if same else checkpoint
        wanted = [*(one for one in known if one not in same), checkpoint]
        kept = catalogue.retained(wanted)
        catalogue.write(self.path, kept)
        if len(kept) < len(wanted):
            with open(f"{self.path}/dropped", "ab") as tally:
                tally.write(b"." * (len(wanted) - len(kept)))
        return checkpoint

    def make_room(self, *, may_drop_runs: bool) -> None:
        """Free what dropped checkpoints held and, in a store that is too large, drop the oldest."""
        if files.size(f"{self.path}/dropped") >= _DROPS_BEFORE_TIDYING or self._size() > MAX_STORE_BYTES:
            self.tidy()
        while self._size() > MAX_STORE_BYTES:
            known = catalogue.read(self.path)
            spare = [one for one in known if one.kind is not Kind.RUN] or (known if may_drop_runs else [])
            if not spare:
                raise SbxError(f"its checkpoints fill {MAX_STORE_BYTES >> 30} GiB", "sbx checkpoint rm")
            catalogue.write(self.path, [one for one in known if one not in spare[: (len(spare) + 1) // 2]])
            self.tidy()

    def tidy(self) -> None:
        """Delete the objects that neither a checkpoint nor the index needs."""
        with suppress(FileNotFoundError):
            os.unlink(f"{self.path}/dropped")
        needed = {object_id for one in catalogue.read(self.path) for object_id in (one.tree, one.details)}
        files.write_atomic(f"{self.path}/packed-refs", "".join(f"{one} refs/kept/{one}\n" for one in sorted(needed)))
        self.git.run("repack", "-a", "-d", "-q", "-n", "--window=0", "--no-write-bitmap-index")
        self.git.run("prune", "--expire=now")

    def forget_index(self) -> None:
        """Have the next checkpoint read every file, so that the index keeps no object alive."""
        for name in ("index.json", "index"):
            with suppress(FileNotFoundError):
                os.unlink(f"{self.path}/{name}")

    def _size(self) -> int:
        counts = dict(line.split(": ") for line in self.git.run("count-objects", "-v").decode().splitlines())
        return sum(int(counts[name]) for name in ("size", "size-pack", "size-garbage")) << 10


def _content(checkpoint: Checkpoint) -> tuple[str, ...]:
    return checkpoint.kind, checkpoint.tree, checkpoint.details, checkpoint.workspace


def blob_id(content: bytes) -> str:
    hashed = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    hashed.update(content)
    return hashed.hexdigest()


def set_entries(git: PlainGit, entries: Mapping[str, Entry]) -> None:
    """Change an index. An entry takes the place of any file or folder that is in its way."""
    lines = "".join(f"{entry.mode} {entry.object_id}\t{name}\0" for name, entry in entries.items())
    git.run("update-index", "-z", "--index-info", given=os.fsencode(lines))


@contextmanager
def opened(git: PlainGit, path: str, allowances: Sequence[Allowance] = ()) -> Iterator[ObjectStore]:
    """Lock the store at `path`, making it if need be, and clear away what a killed holder left."""
    lock = _lock(path, git.deadline)
    try:
        with suppress(FileNotFoundError):
            os.unlink(f"{path}/index.lock")
        with suppress(FileNotFoundError):
            shutil.rmtree(f"{path}/scratch")
        os.mkdir(f"{path}/scratch", 0o700)
        try:
            yield ObjectStore(git._replace(locks=(lock,)), path, allowances)
        finally:
            with suppress(FileNotFoundError):
                shutil.rmtree(f"{path}/scratch")
    finally:
        os.close(lock)


def delete(path: str, deadline: float) -> None:
    """Remove a whole store. Its records go first, so a kill leaves none whose objects are missing."""
    lock = _lock(path, deadline)
    try:
        catalogue.write(path, [])
        for name in ("index.json", "index", "HEAD"):
            with suppress(FileNotFoundError):
                os.unlink(f"{path}/{name}")
        shutil.rmtree(path)
    finally:
        os.close(lock)


def _lock(path: str, deadline: float) -> int:
    while time.monotonic() < deadline:
        descriptor = os.open(files.make_private(path), os.O_RDONLY | os.O_DIRECTORY)
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The holder before may have deleted the store.
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
        os.close(descriptor)
        time.sleep(_LOCK_POLL_SECONDS)
    raise OutOfTime
