"""All that decisions depend on, read from disk and read again whenever a file changes."""

import os
import time
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from ..policy.engine import Engine
from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX, Decision, Policy, Source, Subject, error_refusal
from . import files, paths, sandboxes
from .approvals import grants as approvals
from .org import enrolment as org_enrolment
from .org import state as org_state
from .policies.parse import load_command_rules, load_policy
from .sandboxes import Sandbox
from .watched import EditedPolicies, Folder, StillLoading

if TYPE_CHECKING:
    from .background import Background

    _OtherSnapshot: TypeAlias = "Snapshot | None"
else:
    # A named tuple compiles an annotation that is given as text, which would add a twentieth to every hook call.
    _OtherSnapshot = object

# What a source does about a large policy that has changed, and takes seconds to read.
# `wait`: it waits. `background`: it serves the previous version meanwhile, except at first, when there is none.
# `skip`: it leaves the file out, which will do for advice but never for a decision.
LargeFiles = Literal["wait", "background", "skip"]


class Snapshot(NamedTuple):
    """The policy at one moment: the engine, and the sandboxes that it is asked about.

    `problems` are the files that do not load now, whether or not their last good version stands in for them.
    `version` tells this snapshot from any other without holding on to it. `refusing` is this snapshot with no such
    stand-in, if it has any.
    """

    engine: Engine
    sandboxes: dict[str, Sandbox]
    problems: tuple[SbxError, ...] = ()
    version: str = ""
    refusing: _OtherSnapshot = None
    # The serial of the organisation's bundle, which the log keeps with each decision.
    bundle_serial: int | None = None

    @property
    def for_guard(self) -> "Snapshot":
        """The guard on the host has no last good version of a broken file, and a sandbox's must answer as it does."""
        return self.refusing or self

    @property
    def token_sandboxes(self) -> dict[str, Subject]:
        """The sandboxes that `[[identities]]` name. They need not be registered."""
        return self.engine.identities.subjects if self.engine.has_identities else {}

    def subject(self, name: str) -> Subject:
        if name in self.sandboxes:
            return self.sandboxes[name].subject
        return self.token_sandboxes.get(name) or Subject(name)

    def has_sandbox(self, name: str) -> bool:
        """False once a sandbox is removed. Its own denies went with it, so nothing more may be allowed to it."""
        return name == DEFAULT_SANDBOX or name in self.sandboxes or name in self.token_sandboxes


class PolicySource:
    """The source of the current snapshot. With nothing changed, that costs one `stat` for each folder and file.

    The guard's source is `commands_only`. It checks the other rules but leaves them out, and its snapshots are
    `for_guard`.
    """

    def __init__(self, *, commands_only: bool = False, large_files: LargeFiles = "wait") -> None:
        self._commands_only, self._large_files = commands_only, large_files
        self._background: Background | None = None
        self._local = EditedPolicies(paths.policies_dir(), ".toml", lambda path: self._load(path, "local"))
        self._kits = Folder(sandboxes.kits_folder(), ".toml", lambda path: self._load(path, "kit"))
        self._sandboxes = Folder(sandboxes.folder(), ".json", sandboxes.load)
        self._grants = Folder(approvals.folder(), ".json", approvals.load)
        self._org_files = org_state.watched_files()
        self._org_stamps: list[files.Stamp] | None = None
        self._org = org_state.OrgState()
        self._org_is_loading = False
        self._snapshot: Snapshot | None = None
        self._valid_until = 0.0

    @property
    def loading(self) -> list[str]:
        """The files whose change the last snapshot does not have yet."""
        bundle = [org_enrolment.bundle_file()] if self._org_is_loading else []
        return sorted([*self._local.loading, *self._kits.loading, *bundle])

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
        if self._background:
            self._background.keep_only(self.loading)
        elif self._large_files == "background":
            from .background import Background

            self._background = Background()
        return self._snapshot.for_guard if self._commands_only else self._snapshot

    def _load(self, path: str, source: Source) -> Policy:
        stamp = files.stamp(path)
        # A file past the limit is refused by `read_text`, which does not read it.
        if not files.is_large(stamp) or (stamp and stamp.size > files.MAX_FILE_BYTES):
            return load_command_rules(path, source) if self._commands_only else load_policy(path, source)
        from .policies.list_cache import ListCache

        if self._commands_only and (checked := ListCache(path, source).current()):
            return checked.without_network(path, source, commands_only=True)
        from .policies import large_files

        if self._commands_only:
            return large_files.command_rules_meanwhile(path, source)
        if self._background:
            return self._background.result(path, stamp, lambda: large_files.load_whole(path, source))
        if self._large_files == "skip" and not ListCache(path, source).current():
            raise StillLoading
        return (large_files.load_whole if self._large_files == "background" else large_files.load)(path, source)

    def _refresh_org(self, now: float) -> bool:
        stamps = [files.stamp(path) for path in self._org_files]
        if stamps == self._org_stamps and now < self._org.valid_until and not self._org_is_loading:
            return False

        def load() -> org_state.OrgState:
            return org_state.load(commands_only=self._commands_only, whole=self._large_files == "background")

        try:
            if self._background and any(map(files.is_large, stamps)):
                self._org = self._background.result(org_enrolment.bundle_file(), stamps, load)
            else:
                self._org = load()
        except StillLoading:
            earlier, self._org, self._org_is_loading = self._org, self._org.as_of(now), True
            return self._org is not earlier
        self._org_stamps, self._org_is_loading = stamps, False
        return True

    def _live_grants(self, now: float) -> list[approvals.StoredGrant]:
        return [stored for stored in self._grants.values() if stored.expires is None or stored.expires > now]

    def _build(self, now: float) -> Snapshot:
        # Without a file that never loaded, a deny may be missing, so nothing can be allowed.
        folders = (self._local, self._kits, self._sandboxes)
        broken = [error for folder in folders for error in folder.problems.values()]
        unread = [error for folder in folders for path, error in folder.problems.items() if path not in folder.good]
        engine = Engine(
            [*self._org.policies, *self._local.values(), *self._kits.values()],
            governance=self._org.governance,
            refusal=self._org.refusal or _refusal(unread),
            grants=[stored.grant for stored in self._live_grants(now)],
            home=os.path.realpath(os.path.expanduser("~")),
            previous=self._snapshot.engine if self._snapshot else None,
        )
        known = {sandbox.name: sandbox for sandbox in self._sandboxes.values()}
        snapshot = Snapshot(engine, known, (*broken, *self._grants.problems.values()), os.urandom(8).hex())
        snapshot = snapshot._replace(bundle_serial=self._org.serial)
        if (refusal := _refusal(broken)) and not self._org.refusal:
            return snapshot._replace(refusing=snapshot._replace(engine=engine.refusing(refusal)))
        return snapshot


def _refusal(errors: list[SbxError]) -> Decision | None:
    return error_refusal("policy-error", str(errors[0]), remedy=errors[0].remedy) if errors else None


def known_sandbox(name: str) -> str:
    """The name of a sandbox that is registered or that `[[identities]]` name. Any other name is an error."""
    if sandboxes.exists(name) or name not in PolicySource(large_files="skip").current().token_sandboxes:
        return sandboxes.get(name).name
    return name


def load_snapshot() -> Snapshot:
    """For a command that runs once: the snapshot, or the error of a file that does not load."""
    snapshot = PolicySource().current()
    if snapshot.problems:
        raise snapshot.problems[0]
    return snapshot
