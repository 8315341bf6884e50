"""Mounting workspaces as the filesystem rules allow, and hiding what must stay out of them."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ..policy.engine import Engine
from ..policy.errors import SbxError
from ..policy.filesystem import denied_globs
from ..policy.glob_search import GlobSearch
from ..policy.globs import segments
from ..policy.model import (
    Cause,
    Decision,
    Subject,
)
from ..store.log.events import Event
from ..store.sandboxes import split_workspace
from ..system.file_paths import is_within
from .layout import MAX_MOUNTS, Layout
from .mount_decision import decide_mount

# With no deny rule, a walk can find only sockets that the kernel's list lacks, which is not worth a long wait.
_QUICK_WALK_ENTRIES = 20_000


class Workspace(NamedTuple):
    """A folder or file to mount. `path` has its links resolved; `spelt` is the absolute path as it was given."""

    path: str
    spelt: str
    writable: bool

    @classmethod
    def parse(cls, text: str) -> Workspace:
        path, writable = split_workspace(text)
        if not path:
            raise SbxError("a workspace's path is empty", "write . for the current folder")
        spelt = path if os.path.isabs(path) else os.path.join(current_folder(), path)
        return cls(os.path.realpath(spelt), spelt, writable)

    def __str__(self) -> str:
        return self.path if self.writable else f"{self.path}:ro"


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise SbxError("the current folder no longer exists", "cd to the project's folder") from None


def writable_paths(workspaces: Iterable[Workspace]) -> list[str]:
    return [workspace.path for workspace in workspaces if workspace.writable]


class MountJudge:
    """The filesystem rules of one sandbox, applied to its layout. `events` are its decisions, for the log."""

    def __init__(self, engine: Engine, subject: Subject, home: str) -> None:
        self.events: list[Event] = []
        self._engine, self._subject = engine, subject
        self._policies, self.home = engine.policies_for(subject), home
        unreadable = denied_globs(self._policies, "read", home)
        # What may not be read is hidden, so there is no need to find it a second time.
        unwritable = set(denied_globs(self._policies, "write", home)).difference(unreadable)
        self._unreadable, self._unwritable = GlobSearch.at_root(unreadable), GlobSearch.at_root(unwritable)
        self._has_denies = bool(unreadable or unwritable)
        self._unreadable_in = cache(lambda folder: self._unreadable.enter(*segments(folder)))
        self._restricted = 0

    def admit(self, workspace: Workspace) -> None:
        if not (os.path.isdir(workspace.path) or os.path.isfile(workspace.path)):
            cause = "is neither a folder nor a file" if os.path.exists(workspace.path) else "does not exist"
            raise SbxError(f"the workspace {workspace.path} {cause}")
        decision, action = decide_mount(self._engine, self._subject, workspace.path, writable=workspace.writable)
        if not decision.allowed:
            self._record(decision, workspace.path, action)
            governance = self._engine.governance
            support = f" ({governance.support_message})" if governance and governance.support_message else ""
            message = f"mount policy denied: {workspace.path}: {action}: {decision.reason}"
            raise SbxError(message, decision.remedy + support)
        self._record(decision, workspace.path, "read, write" if workspace.writable else "read")

    def denies(self, path: str, action: str = "read") -> Decision | None:
        """A rule's refusal. Inside a workspace, what no rule speaks of is covered by the allow on the workspace."""
        if not self._has_denies:
            return None
        decision = self._decide(path, action)
        return None if decision.allowed or decision.cause is Cause.NO_RULE else decision

    def denies_within(self, folder: str, name: str) -> bool:
        """Whether a path from a folder that was admitted may not be read. It is quick enough to ask of every file."""
        parent, last = os.path.split(path := f"{folder}/{name}")
        search = self._unreadable_in(parent)
        return bool((search.is_within_match or search.found_among([last])) and self.denies(path))

    def screen_system(self, layout: Layout, program_folders: Iterable[str], spared: Sequence[str]) -> None:
        """Hide the denied paths outside the workspaces, but none that holds one of the `spared` real paths.

        To walk all of the system would take seconds, so this looks where a deny points and among the programs.
        """
        if not self._unreadable:
            return
        places = [path for folder in program_folders for path in self._unreadable_among(folder, _children(folder))]
        for base, goes_on in dict.fromkeys(self._denied_bases()):
            places += self._unreadable_among(os.path.dirname(base), [os.path.basename(base)])
            if goes_on and layout.kind(os.path.realpath(base)) == "read":
                places += self._unreadable_below(base)
        for path in dict.fromkeys(places):
            real = os.path.realpath(path)
            if layout.kind(real) == "read" and not any(is_within(other, real) for other in spared):
                self._restrict(path, layout)

    def _unreadable_among(self, folder: str, names: Sequence[str]) -> list[str]:
        return [os.path.join(folder, name) for name in sorted(self._unreadable_in(folder).found_among(names))]

    def _unreadable_below(self, base: str) -> Iterator[str]:
        searches = {base: self._unreadable_in(base)}
        for folder, inner, names in os.walk(base):
            search = searches.pop(folder)
            yield from (os.path.join(folder, name) for name in sorted(search.found_among([*inner, *names])))
            searches |= {os.path.join(folder, name): search.enter(name) for name in inner}
            inner[:] = [name for name in inner if searches[os.path.join(folder, name)]]

    def _denied_bases(self) -> Iterator[tuple[str, bool]]:
        """The part of each read deny before its first wildcard, and whether the pattern picks among what is below."""
        for rule in (rule for policy in self._policies for rule in policy.filesystem):
            for pattern in rule.resources if rule.decision == "deny" and "read" in rule.actions else ():
                base, *rest = re.split(r"(?:^|/)[^/]*[*?\[{]", pattern.removesuffix("/**"), maxsplit=1)
                if base:
                    yield self.home + base[1:] if base.startswith("~") else base, bool(rest)

    def screen(self, workspace: Workspace, layout: Layout) -> None:
        """Hide the denied paths, sockets and pipes in a workspace. Links are not followed."""
        if not os.path.isdir(workspace.path):
            return
        above, seen = segments(workspace.path), 0
        folders = deque([(workspace.path, self._unreadable.enter(*above), self._unwritable.enter(*above))])
        while folders and (self._has_denies or seen < _QUICK_WALK_ENTRIES):
            folder, unreadable, unwritable = folders.popleft()
            try:
                entries = list(os.scandir(folder))
            except OSError:
                # Its owner could open it up from inside, and nobody knows what is in it.
                if self._has_denies:
                    layout.hide(folder)
                continue
            seen += len(entries)
            for entry in _suspects(folder, entries, unreadable, unwritable, layout):
                self._restrict(entry.path, layout)
            for entry in [entry for entry in entries if not entry.is_file(follow_symlinks=False)]:
                if entry.is_dir(follow_symlinks=False):
                    if entry.path not in layout or layout.shows(entry.path):
                        folders.append((entry.path, unreadable.enter(entry.name), unwritable.enter(entry.name)))
                elif not entry.is_symlink():
                    layout.hide(entry.path)

    def _restrict(self, path: str, layout: Layout) -> None:
        # What a denied link leads to is the content that the rule meant.
        real = os.path.realpath(path)
        if not layout.shows(real) or not os.path.exists(real):
            return
        if refusal := self.denies(path):
            layout.hide(real)
            self._record(refusal, path, "read: hidden")
        elif layout.kind(real) == "write" and (refusal := self.denies(path, "write")):
            layout.share(real, "read")
            self._record(refusal, path, "write: made read-only")
        else:
            return
        self._restricted += 1
        if self._restricted > MAX_MOUNTS:
            raise SbxError(
                f"the sandbox would need more than {MAX_MOUNTS} mounts, to hide or protect paths such as {path}",
                "deny whole folders instead of their files, or mount a smaller workspace",
            )

    def _decide(self, path: str, action: str) -> Decision:
        return self._engine.filesystem(self._subject, path, action)

    def _record(self, decision: Decision, path: str, detail: str) -> None:
        self.events.append(Event.of(decision, self._subject.sandbox, "filesystem", path, "mount", detail=detail))


def _suspects(
    folder: str, entries: list[os.DirEntry[str]], unreadable: GlobSearch, unwritable: GlobSearch, layout: Layout
) -> list[os.DirEntry[str]]:
    """The few entries of a folder that are worth judging."""
    if not (unreadable or unwritable):
        return []
    names = [entry.name for entry in entries]
    hidden, protected = unreadable.found_among(names), unwritable.found_among(names)
    if protected and layout.kind(folder) != "write":
        # In a folder that is read-only already, only a link or a mount can lead to something writable.
        protected &= {entry.name for entry in entries if entry.is_symlink() or entry.path in layout}
    found = hidden | protected
    return [entry for entry in entries if entry.name in found] if found else []


def _children(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        # PATH often names folders that are missing or closed to this user, and so to the sandbox too.
        return []
