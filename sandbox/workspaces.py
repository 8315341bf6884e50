"""Mounting workspaces as the filesystem rules allow, and hiding what must stay out of them."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from shlex import quote
from typing import NamedTuple

from ..policy.engine import Engine
from ..policy.errors import SbxError
from ..policy.filesystem import ACTIONS, denied_names, literal_pattern
from ..policy.model import (
    Cause,
    Decision,
    Subject,
    built_in_refusal,
)
from ..store import paths
from ..store.log.events import Event
from ..store.sandboxes import split_workspace
from ..system.file_paths import is_within
from .layout import RUNTIME, Layout

# With no deny rule, a walk can find only sockets that the kernel's list lacks, which is not worth a long wait.
_QUICK_WALK_ENTRIES = 20_000
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")


class Workspace(NamedTuple):
    """`path` has its links resolved; `spelt` is the absolute path as it was given."""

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


def is_reserved(path: str) -> bool:
    """Whether a folder holds, or is part of, what every sandbox has of its own."""
    return is_within(RUNTIME, path) or any(is_within(path, folder) for folder in (*_KERNEL_FOLDERS, RUNTIME))


def state_folders() -> list[str]:
    return [os.path.realpath(folder) for folder in (paths.config_dir(), paths.state_dir())]


class MountJudge:
    """Applies the filesystem rules to a layout. `events` are its decisions, for the log."""

    def __init__(self, engine: Engine, subject: Subject, home: str) -> None:
        self.events: list[Event] = []
        self._engine, self._subject = engine, subject
        self._policies, self._home = engine.policies_for(subject), home
        names = denied_names(self._policies, home)
        self._suspect = re.compile("|".join(map(fnmatch.translate, names))) if names else None

    def admit(self, workspace: Workspace) -> None:
        if not (os.path.isdir(workspace.path) or os.path.isfile(workspace.path)):
            cause = "is neither a folder nor a file" if os.path.exists(workspace.path) else "does not exist"
            raise SbxError(f"the workspace {workspace.path} {cause}")
        for action in ACTIONS if workspace.writable else ACTIONS[:1]:
            decision = _built_in_refusal(workspace.path) or self._decide(workspace.path, action)
            if not decision.allowed:
                self._record(decision, workspace.path, action)
                remedy, governance = self._remedy(decision, workspace, action), self._engine.governance
                support = f" ({governance.support_message})" if governance and governance.support_message else ""
                raise SbxError(f"mount policy denied: {workspace.path}: {action}: {decision.reason}", remedy + support)
        self._record(decision, workspace.path, "read, write" if workspace.writable else "read")

    def denies(self, path: str, action: str = "read") -> Decision | None:
        """A rule's refusal. Inside a workspace, what no rule speaks of is covered by the allow on the workspace."""
        if self._suspect is None:
            return None
        decision = self._decide(path, action)
        return None if decision.allowed or decision.cause is Cause.NO_RULE else decision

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
                    yield self._home + base[1:] if base.startswith("~") else base, bool(rest)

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

    def _remedy(self, decision: Decision, workspace: Workspace, action: str) -> str:
        governance = self._engine.governance
        if decision.remedy:
            return decision.remedy
        if action == "write":
            return f"mount it read-only, with --workspace {quote(workspace.path + ':ro')}"
        if decision.source == "local":
            return f"sbx policy rm filesystem --id {quote(decision.rule_id)}"
        if governance:
            return f"ask {governance.organization}, which manages this machine's policy"
        return f"sbx policy allow filesystem {quote(literal_pattern(workspace.path) + '/**')}"


def _children(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except OSError:
        return []


def _built_in_refusal(path: str) -> Decision | None:
    if any(is_within(path, folder) for folder in state_folders()):
        return built_in_refusal("path-blocked", "the state of sbx is never mounted", remedy="name another folder")
    if is_reserved(path):
        return built_in_refusal("path-blocked", "a sandbox has its own", remedy="name a project's folder")
    return None
