"""The options by which `sbx policy check` and `sbx policy test` try policy files that are not in force."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import click

from ...policy.model import DEFAULT_SANDBOX, Policy
from ...store.snapshot import Snapshot, load_snapshot
from ..output import note

as_org_option = click.option(
    "--as-org", is_flag=True, help="The files replace the organisation's policies, and not the local ones."
)


class Trial(NamedTuple):
    """What a check was asked to assume. It is false if nothing was."""

    policy_files: Sequence[str]
    as_org: bool
    profile: str | None

    def __bool__(self) -> bool:
        return bool(self.policy_files) or self.profile is not None

    def snapshot(self, sandbox: str | None) -> Snapshot:
        if not self:
            return load_snapshot()
        from ...authoring.trials import candidates

        loaded, errors = candidates.load_all(self.policy_files, as_org=self.as_org)
        if errors:
            raise errors[0]
        snapshot = snapshot_with([one.policy for one in loaded]) if loaded else load_snapshot()
        if self.profile is None:
            return snapshot
        return candidates.with_profile(snapshot, sandbox or DEFAULT_SANDBOX, self.profile)


def snapshot_with(policies: Sequence[Policy]) -> Snapshot:
    from ...authoring.trials.candidates import in_place

    snapshot = in_place(policies)
    if (governance := snapshot.engine.governance) and all(policy.source == "local" for policy in policies):
        inactive = f"{governance.organization} manages this machine, so these files' allows are inactive"
        note(f"{inactive}; add --as-org to try them as its own")
    return snapshot


def trial_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets the three options as one keyword argument, `trial`."""

    @click.option(
        "--policy",
        "policy_files",
        multiple=True,
        metavar="FILE",
        help="Use this file in place of the local policies. Repeatable.",
    )
    @as_org_option
    @click.option("--profile", metavar="NAME", help="Judge as for a sandbox with this profile.")
    @wraps(command)
    def with_trial(policy_files: Sequence[str], as_org: bool, profile: str | None, **others: Any) -> None:
        if as_org and not policy_files:
            raise click.UsageError("--as-org goes with --policy")
        command(trial=Trial(policy_files, as_org, profile), **others)

    return with_trial
