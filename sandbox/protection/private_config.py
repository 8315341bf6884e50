"""A sandbox's own copy of a repository's config, whose harmless changes are passed on to the real file.

A read-only config would break `git push -u`, `git remote add` and every checkout of a remote branch. So inside, the
file is covered by a link to the copy. Git follows that link before it locks and replaces a file, so it works as usual.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...store import files
from ...system import real_paths
from ..git.program import Git, GitError, Setting
from .harmless import HarmlessSettings, is_remote_url, without_logins

_MAX_NAMED = 5


class PrivateConfig:
    """The copy of the config file at `path`. It lies at `copy`, in a folder that the sandbox can write."""

    def __init__(self, git: Git, path: str, copy: str, scratch: str, harmless: HarmlessSettings) -> None:
        self._git, self._path, self._copy, self._harmless = git, path, copy, harmless
        self._draft = Path(scratch, "config")
        self._first = real_paths.read(path) or b""
        Path(copy).write_bytes(self._first)
        self._stamp = files.stamp(copy)
        # The copy's settings, as far as they are dealt with. A key that was held back keeps its earlier values.
        self._settled: dict[str, list[str]] | None = None
        self._held_back: list[str] = []
        self._new_urls: dict[str, str] = {}

    def follow(self) -> None:
        """Pass on what has changed in the copy. If that fails, the next call tries again."""
        # Git renames a new file into place, so each of its changes gives a new stamp.
        if (stamp := files.stamp(self._copy)) == self._stamp:
            return
        if (content := real_paths.read(self._copy)) is None:
            raise GitError(f"the sandbox's copy of {self._path} is no longer a file that can be read")
        before = _by_key(self._git.parse(self._first)) if self._settled is None else self._settled
        after = _by_key(self._git.parse(content))
        changes = {key: after.get(key, []) for key in before | after if before.get(key) != after.get(key)}
        passed = self._harmless_ones(changes)
        if passed:
            self._write(passed)
        self._settled = {key: values for key, values in (before | passed).items() if values}
        self._held_back, self._stamp = [key for key in changes if key not in passed], stamp
        for key in filter(is_remote_url, passed):
            self._new_urls[key] = " ".join(passed[key])

    def report(self) -> Iterator[str]:
        if self._held_back:
            more = f" and {len(self._held_back) - _MAX_NAMED} more" if len(self._held_back) > _MAX_NAMED else ""
            keys = without_logins(", ".join(self._held_back[:_MAX_NAMED]))
            yield f"the sandbox's change of {keys}{more} in {self._path} was not kept, as it may not be harmless"
        for key, url in self._new_urls.items():
            if url:
                yield without_logins(f"the sandbox set {key} to {url} in {self._path}")

    def _harmless_ones(self, changes: dict[str, list[str]]) -> dict[str, list[str]]:
        git_folder = os.path.dirname(self._path)

        def passing(remotes: set[str]) -> dict[str, list[str]]:
            return {
                key: values
                for key, values in changes.items()
                if self._harmless.may_pass_on(key, values, git_folder, remotes)
            }

        # A branch may name a remote only if the real file has that remote, or is about to.
        settings = _by_key(self._git.settings(self._path)) | passing(set())
        urls = (re.fullmatch(r"remote\.(.+)\.url", key) for key, values in settings.items() if values)
        return passing({found[1] for found in urls if found})

    def _write(self, changes: dict[str, list[str]]) -> None:
        with _git_lock(self._path), real_paths.opened(self._path, os.O_RDWR) as file:
            self._draft.write_bytes(content := file.read())
            present = _by_key(self._git.parse(content))
            for key, values in changes.items():
                if present.get(key, []) == values:
                    continue
                if key in present:
                    self._git.run("config", "--file", str(self._draft), "--unset-all", "--", key)
                for value in values:
                    self._git.run("config", "--file", str(self._draft), "--add", "--", key, value)
            real_paths.rewrite(file, self._draft.read_bytes())


@contextmanager
def _git_lock(path: str) -> Iterator[None]:
    """Hold the lock that git takes to change a file."""
    with real_paths.parent_of(path) as (folder, name):
        try:
            os.close(os.open(f"{name}.lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder))
        except FileExistsError:
            raise GitError(f"the sandbox's changes to {path} were not kept, as {path}.lock exists") from None
        try:
            yield
        finally:
            os.unlink(f"{name}.lock", dir_fd=folder)


def _by_key(settings: list[Setting]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for key, value in settings:
        values.setdefault(key, []).append(value)
    return values
