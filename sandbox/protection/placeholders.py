"""Stand-ins for protected paths that do not exist, which last only as long as some run has a mount on them.

Each is written down in the run's folder before it is made, so even a crash leaves none for good. Runs in one project
share them, because to remove a file on the host also removes the mounts that other sandboxes have on it.
"""

from __future__ import annotations

import errno
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

from ...store import files
from ...system import real_paths
from ...system.file_paths import ancestors
from ...system.os_errors import ignoring

# The first of January 2000. A file with any other time has been written since, and is now the user's.
_UNTOUCHED = 946_684_800
_EXCLUDE_COMMENT = "# A placeholder of a running sandbox. sbx removes these two lines when the run ends."
_RECORD = "placeholders.jsonl"


class _Placeholder(NamedTuple):
    """A folder, a file that holds `text`, or `text` as lines in one of git's exclude files."""

    kind: Literal["folder", "file", "lines"]
    path: str
    text: str = ""


class Placeholders:
    """The placeholders of one run."""

    def __init__(self, run_folder: str, other_runs: Iterable[str]) -> None:
        self._record = os.path.join(run_folder, _RECORD)
        self._of_others = _recorded(other_runs)

    def share(self, is_seen: Callable[[str], bool]) -> None:
        """Keep other runs' placeholders that this sandbox sees for as long as it runs."""
        for placeholder in self._of_others:
            if is_seen(placeholder.path):
                self._write_down(placeholder)

    def is_shared(self, path: str) -> bool:
        return any(one.path == path and one.kind != "lines" for one in self._of_others)

    def make(self, path: str, text: str | None) -> None:
        """Make a file with this text, or a folder if it is None, and the folders above it."""
        for folder in [*reversed(list(ancestors(path))), *([path] if text is None else [])]:
            if not os.path.lexists(folder):
                self._write_down(_Placeholder("folder", folder))
                with real_paths.parent_of(folder) as (parent, name):
                    os.mkdir(name, dir_fd=parent)
        if text is not None:
            self._write_down(_Placeholder("file", path, text))
            with real_paths.opened(path, os.O_RDWR | os.O_CREAT | os.O_EXCL) as file:
                file.write(text.encode())
                file.flush()
                os.utime(file.fileno(), (_UNTOUCHED, _UNTOUCHED))

    def exclude(self, git_folder: str, name: str) -> None:
        """Have git, inside and on the host, pass over the placeholder at this path from the repository's top."""
        path, lines = f"{git_folder}/info/exclude", f"\n{_EXCLUDE_COMMENT}\n{ignore_pattern(name)}\n"
        with real_paths.parent_of(os.path.dirname(path)) as (parent, info), suppress(FileExistsError):
            os.mkdir(info, dir_fd=parent)
        self._write_down(_Placeholder("lines", path, lines))
        with real_paths.opened(path, os.O_RDWR | os.O_CREAT) as file:
            if os.fsencode(lines) not in file.read():
                file.write(os.fsencode(lines))

    def _write_down(self, placeholder: _Placeholder) -> None:
        with open(self._record, "a") as record:
            record.write(json.dumps(placeholder) + "\n")


def ignore_pattern(name: str) -> str:
    """The line of a git ignore file that matches just this path from the top."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?")


def take_away(ended_run: str, running: Iterable[str]) -> None:
    """Remove a run's placeholders, but for those that a running sandbox shares, or that someone has put to use."""
    for placeholder in sorted(_recorded([ended_run]) - _recorded(running), key=lambda one: one.path, reverse=True):
        with ignoring(*real_paths.NO_PLAIN_FILE, errno.ENOTEMPTY):
            _REMOVERS[placeholder.kind](placeholder)


def _recorded(run_folders: Iterable[str]) -> set[_Placeholder]:
    records = filter(files.exists, (os.path.join(folder, _RECORD) for folder in run_folders))
    # A line that a crash cut short has no end, and its placeholder was never made.
    return {_Placeholder(*json.loads(line)) for record in records for line in files.read_text(record).split("\n")[:-1]}


def _remove_folder(placeholder: _Placeholder) -> None:
    with real_paths.parent_of(placeholder.path) as (parent, name):
        os.rmdir(name, dir_fd=parent)


def _remove_file(placeholder: _Placeholder) -> None:
    with real_paths.parent_of(placeholder.path) as (parent, name):
        is_untouched = os.lstat(name, dir_fd=parent).st_mtime == _UNTOUCHED
        if is_untouched and real_paths.read(placeholder.path) == placeholder.text.encode():
            os.unlink(name, dir_fd=parent)


def _remove_lines(placeholder: _Placeholder) -> None:
    with real_paths.opened(placeholder.path, os.O_RDWR) as file:
        real_paths.rewrite(file, file.read().replace(os.fsencode(placeholder.text), b""))


_REMOVERS = {"folder": _remove_folder, "file": _remove_file, "lines": _remove_lines}
