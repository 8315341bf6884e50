"""All that decisions depend on, read from disk and read again whenever a file changes."""

import os
import time
from typing import NamedTuple

from ..policy.engine import Engine
from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX, Subject, error_refusal
from . import files, paths, sandboxes
from .approvals import grants as approvals
from .org import state as org_state
from .policies.parse import load_command_rules, load_policy
from .sandboxes import Sandbox
from .watched import EditedPolicies, Folder


class Snapshot(NamedTuple):
    """The policy at one moment: the engine, and the sandboxes that it is asked about.

    `problems` are the files that do not load now, whether or not their last good version stands in for them.
    """

    engine: Engine
    sandboxes: dict[str, Sandbox]
    problems: tuple[SbxError, ...] = ()

    def subject(self, name: str) -> Subject:
        return self.sandboxes[name].subject if name in self.sandboxes else Subject(name)

    def has_sandbox(self, name: str) -> bool:
        """False once a sandbox is removed. Its own denies went with it, so nothing more may be allowed to it."""
        return name == DEFAULT_SANDBOX or name in self.sandboxes


class PolicySource:
    """The source of the current snapshot. With nothing changed, that costs one `stat` for each folder and file.

    The guard's source is `commands_only`. It checks the other rules but leaves them out. It uses no last good version
    of a broken file: the guard on the host has none, and a sandbox's must give the same answer.
    """

    def __init__(self, *, commands_only: bool = False) -> None:
        self._commands_only = commands_only
        load = load_command_rules if commands_only else load_policy
        self._local = EditedPolicies(paths.policies_dir(), ".toml", load)
        self._kits = Folder(sandboxes.kits_folder(), ".toml", lambda path: load(path, "kit"))
        self._sandboxes = Folder(sandboxes.folder(), ".json", sandboxes.load)
        self._grants = Folder(approvals.folder(), ".json", approvals.load)
        self._org_files = org_state.watched_files()
        self._org_stamps: list[files.Stamp] | None = None
        self._org = org_state.OrgState()
        self._snapshot: Snapshot | None = None
        self._valid_until = 0.0

    def current(self) -> Snapshot:
        now = time.time()
        # Should a step fail, the changes that earlier ones took in are still built into the next snapshot.
        valid_until, self._valid_until = self._valid_until, 0.0
        changed = [
            self._local.refresh(),
            self._kits.refresh(),
            self._sandboxes.refresh(),
            self._grants.refresh(),
            self._refresh_org(now),
        ]
        if self._snapshot is None or any(changed) or now >= valid_until:
            self._snapshot = self._build(now)
            valid_until = min((one.expires for one in self._live_grants(now) if one.expires), default=float("inf"))
        self._valid_until = valid_until
        return self._snapshot

    def _refresh_org(self, now: float) -> bool:
        stamps = [files.stamp(path) for path in self._org_files]
        if stamps == self._org_stamps and now < self._org.valid_until:
            return False
        self._org, self._org_stamps = org_state.load(commands_only=self._commands_only), stamps
        return True

    def _live_grants(self, now: float) -> list[approvals.StoredGrant]:
        return [stored for stored in self._grants.values() if stored.expires is None or stored.expires > now]

    def _build(self, now: float) -> Snapshot:
        # Without a file that never loaded, a deny may be missing, so nothing can be allowed.
        folders = (self._local, self._kits, self._sandboxes)
        unread = [
            error
            for folder in folders
            for path, error in folder.problems.items()
            if self._commands_only or path not in folder.good
        ]
        broken = error_refusal("policy-error", str(unread[0]), remedy=unread[0].remedy) if unread else None
        engine = Engine(
            [*self._org.policies, *self._local.values(), *self._kits.values()],
            governance=self._org.governance,
            refusal=self._org.refusal or broken,
            grants=[stored.grant for stored in self._live_grants(now)],
            home=os.path.realpath(os.path.expanduser("~")),
            previous=self._snapshot.engine if self._snapshot else None,
        )
        problems = tuple(error for folder in (*folders, self._grants) for error in folder.problems.values())
        return Snapshot(engine, {sandbox.name: sandbox for sandbox in self._sandboxes.values()}, problems)


def load_snapshot() -> Snapshot:
    """For a command that runs once: the snapshot, or the error of a file that does not load."""
    snapshot = PolicySource().current()
    if snapshot.problems:
        raise snapshot.problems[0]
    return snapshot
