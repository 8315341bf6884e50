"""What a command is about to throw away."""

from typing import NamedTuple

# Files are removed. That needs no checkpoint if git ignores them all.
REMOVAL = "removal"
# Git overwrites or removes files, and what is staged for them.
OVERWRITE = "overwrite"
# The same, but only files that git tracks.
REVERSION = "reversion"
# A stash is dropped.
STASH = "stash"
# A linked worktree is removed, with all that is in it.
WORKTREE = "worktree"
KINDS = (REMOVAL, OVERWRITE, REVERSION, STASH, WORKTREE)
# In one request for a checkpoint.
MAX_DISCARDS = 100


class Discard(NamedTuple):
    """One thing that a command throws away, at or below the absolute `path`.

    `detail` narrows it. For files it is a glob from `path` on, in which `**` is any text. For a stash it is the
    stash's number. For a worktree it is the name that git was given, and `path` is where git runs.
    """

    kind: str
    path: str
    detail: str = ""
