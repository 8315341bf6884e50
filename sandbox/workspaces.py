"""Mounting workspaces as the filesystem rules allow, and hiding what must stay out of them."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..policy.engine import Engine
from ..policy.errors import SbxError
from ..policy.filesystem import denied_names
from ..policy.model import (
    Cause,
    Decision,
    Subject,
)
from ..store.log.events import Event
from ..store.sandboxes import split_workspace
from ..system.file_paths import is_within
from .layout import Layout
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
        names = denied_names(self._policies, home)
        # Matches the names at which a deny can begin. None when there is no deny, and so nothing to look for.
        self._suspect = re.compile("|".join(map(fnmatch.translate, names))) if names else None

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
        if self._suspect is None:
            return None
        decision = self._decide(path, action)
        return None if decision.allowed or decision.cause is Cause.NO_RULE else decision

    def denies_within(self, folder: str, name: str) -> bool:
        """Whether a path from a folder that was admitted may not be read. It is quick enough to ask of every file."""
        suspect = self._suspect
        return bool(suspect and any(map(suspect.match, name.split("/"))) and self.denies(f"{folder}/{name}"))

    def screen_system(self, layout: Layout, program_folders: Iterable[str], spared: Sequence[str]) -> None:
        """Hide the denied paths outside the workspaces, but none that holds one of the `spared` real paths.

        To walk all of the system would take seconds, so this looks where a deny points and among the programs.
        """
        if self._suspect is None:
            return
        places = [path for folder in program_folders for path in _children(folder)]
        for base, goes_on in self._denied_bases():
            places.append(base)
            if goes_on and layout.kind(os.path.realpath(base)) == "read":
                walk = os.walk(base)
                places += (os.path.join(folder, name) for folder, inner, names in walk for name in (*inner, *names))
        for path in dict.fromkeys(places):
            if self._suspect.match(os.path.basename(path)):
                real = os.path.realpath(path)
                if layout.kind(real) == "read" and not any(is_within(other, real) for other in spared):
                    self._restrict(path, layout)

    def _denied_bases(self) -> Iterator[tuple[str, bool]]:
        """The part of each read deny before its first wildcard, and whether the pattern picks among what is below."""
        for rule in (rule for policy in self._policies for rule in policy.filesystem):
            for pattern in rule.resources if rule.decision == "deny" and "read" in rule.actions else ():
                base, *rest = re.split(r"(?:^|/)[^/]*[*?\[{]", pattern.removesuffix("/**"), maxsplit=1)
                if base:
                    yield self.home + base[1:] if base.startswith("~") else base, bool(rest)

    def screen(self, workspace: Workspace, layout: Layout) -> None:
        """Hide the denied paths, sockets and pipes in a workspace. Links are not followed."""
        folders, seen = deque([workspace.path] if os.path.isdir(workspace.path) else []), 0
        while folders and (self._suspect or seen < _QUICK_WALK_ENTRIES):
            folder = folders.popleft()
            try:
                entries = list(os.scandir(folder))
            except OSError:
                # Its owner could open it up from inside, and nobody knows what is in it.
                if self._suspect:
                    layout.hide(folder)
                continue
            seen += len(entries)
            for entry in entries:
                if self._suspect and self._suspect.match(entry.name):
                    self._restrict(entry.path, layout)
                if entry.is_dir(follow_symlinks=False):
                    if entry.path not in layout or layout.shows(entry.path):
                        folders.append(entry.path)
                elif not entry.is_file(follow_symlinks=False) and not entry.is_symlink():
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

    def _decide(self, path: str, action: str) -> Decision:
        return self._engine.filesystem(self._subject, path, action)

    def _record(self, decision: Decision, path: str, detail: str) -> None:
        self.events.append(Event.of(decision, self._subject.sandbox, "filesystem", path, "mount", detail=detail))


def _children(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        # PATH often names folders that are missing or closed to this user, and so to the sandbox too.
        return []
