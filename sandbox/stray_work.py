"""Telling the user of work that a command left beside its workspaces, such as by `git clone URL ../other`.

Most of a sandbox is read-only. But a workspace often lies in the home folder or in /tmp, and those are writable and the
sandbox's own. So the folders around a workspace look like the host's, and what is put there never reaches the host.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple

from ..policy.text import printable
from ..system.file_paths import ancestors, is_within
from ..system.os_errors import NO_SUCH_PATH, ignoring
from .home.draft import HomeDraft
from .layout import Layout
from .workspaces import Workspace

_TEMPORARY = ("/tmp", "/var/tmp")
# Tools keep their caches in the home folder under these names, and under those that begin with a dot.
_CACHES = ("go", "sdk", "snap", "perl5", "nltk_data")
_MAX_NAMED = 5
_MAX_FOLDERS_SEARCHED = 200


class _Watched(NamedTuple):
    """One of the sandbox's own folders, held open so that it outlasts the sandbox, and the names that it began with."""

    path: str
    descriptor: int
    names: frozenset[str]


class StrayWork:
    """The watch on one run. As `stack` unwinds, `warn` is told of what was left."""

    def __init__(
        self,
        stack: ExitStack,
        layout: Layout,
        workspaces: Sequence[Workspace],
        home: HomeDraft,
        warn: Callable[[str], object],
    ) -> None:
        self._stack, self._layout, self._home, self._warn = stack, layout, home, warn
        self._parents = {os.path.dirname(workspace.path) for workspace in workspaces}
        above = {folder for workspace in workspaces for folder in ancestors(workspace.path)}
        self._folders = (above - set(_TEMPORARY)) | self._parents | {home.path}
        self._watched: list[_Watched] = []

    def begin(self, first_pid: int) -> None:
        """Call this once the sandbox is built, before its command starts."""
        for path in sorted(self._folders):
            if self._layout.kind(path) == "own":
                # An earlier run may have closed a folder of a kept home, and then nothing can be put there either.
                with ignoring(*NO_SUCH_PATH, errno.EACCES):
                    descriptor = os.open(f"/proc/{first_pid}/root{path}", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                    self._stack.callback(os.close, descriptor)
                    if not os.statvfs(descriptor).f_flag & os.ST_RDONLY:
                        self._watched.append(_Watched(path, descriptor, frozenset(os.listdir(descriptor))))
        self._stack.callback(self._report)

    def _report(self) -> None:
        left = [path for folder in self._watched for path in self._new_in(folder)]
        kept = [path for path in left if self._home.kept and is_within(path, self._home.path)]
        remedy = "to work there, add its folder with --workspace"
        if gone := [path for path in left if path not in kept]:
            self._warn(f"made outside the workspaces, and so gone with the sandbox: {_listed(gone)}; {remedy}")
        if kept and self._home.kept:
            self._warn(
                f"made outside the workspaces, and so only in this sandbox's home ({self._home.kept.path}), "
                f"until `sbx rm`: {_listed(kept)}; {remedy}"
            )

    def _new_in(self, folder: _Watched) -> Iterator[str]:
        is_home = folder.path == self._home.path
        # In these, a stray file is as likely to be scratch, so only a repository counts as work.
        is_scratch = folder.path in _TEMPORARY or (is_home and folder.path not in self._parents)
        with ignoring(errno.EACCES):
            for name in sorted(set(os.listdir(folder.descriptor)) - folder.names):
                if is_home and (name.startswith(".") or name in _CACHES):
                    continue
                if not is_scratch or _holds_a_repository(name, folder.descriptor):
                    yield os.path.join(folder.path, name)


def _holds_a_repository(name: str, parent: int) -> bool:
    with ignoring(*NO_SUCH_PATH, errno.EACCES):
        walk = islice(os.fwalk(name, dir_fd=parent), _MAX_FOLDERS_SEARCHED)
        return any(".git" in (*folders, *files) for _, folders, files, _ in walk)
    return False


def _listed(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MAX_NAMED} more" if len(paths) > _MAX_NAMED else ""
    return ", ".join(printable(path, 300) for path in paths[:_MAX_NAMED]) + more
