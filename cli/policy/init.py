"""`sbx policy init` and `reset`."""

from __future__ import annotations

import click

from ...policy.errors import SbxError
from ...sandbox import stopping
from ...store import live_runs
from ...store.approvals import grants as approvals
from ...store.org import state as org_state
from ...store.policies import edit as policy_edit
from ...store.policies import presets
from ..docker_flags import global_flags
from ..options import example, force_option
from ..org import pull
from ..output import can_ask, confirm, note, report, say

PRESET = click.Choice(list(presets.TITLES), case_sensitive=False)


def begin_with(preset: str) -> None:
    """Write a preset as the local policy, and say what it holds."""
    presets.refuse_second(presets.chosen())
    if preset == "balanced":
        _begin_balanced()
    else:
        presets.apply(preset)
    say(f"Wrote the {presets.TITLES[preset]} preset to {policy_edit.local_path()}")
    if governance := org_state.load().governance:
        note(f"{governance.organization} manages this machine, so a local allow has no effect", "warning")


def _begin_balanced() -> None:
    from ...authoring.registries import learning

    findings = learning.begin()
    for finding in findings:
        for line in finding.lines():
            say(line)
    if any(finding.gap for finding in findings):
        say("What could not be learned is tried again when a sandbox or the daemon starts.")


@global_flags
@click.command(epilog=example("sbx policy init balanced"))
@click.argument("preset", type=PRESET)
def init(preset: str) -> None:
    """Begin the local policy from a preset.

    `balanced` allows AI services, code hosts, container registries, toolchains, certificate checks, the public
    registries of most languages, and those that this machine's package managers use.
    """
    begin_with(preset)


@global_flags
@click.command(epilog=example("sbx policy reset -f"))
@force_option
def reset(force: bool) -> None:
    """Remove every local rule and approval, and pull the organisation's policy if there is one.

    Running sandboxes are stopped. The policy files are kept in a backup folder.
    """
    runs = live_runs.load_all()
    running = ", ".join(sorted({run.sandbox for run in runs}))
    confirm(f"Remove every local rule and approval{f', and stop {running}' if runs else ''}?", force)
    # A sandbox would otherwise keep the mounts that these rules allowed.
    stopping.stop(runs)
    if runs:
        say(f"Stopped {running}")
    backup = policy_edit.set_aside_all()
    approvals.remove_all()
    say(f"Removed the local rules. The old files are in {backup}" if backup else "There were no local rules.")
    # The reset is done, so a pull that fails must not make it look undone.
    try:
        if pull():
            return
    except SbxError as error:
        report(error, "warning")
        return
    if not force and can_ask():
        begin_with(click.prompt("Preset to begin from", type=PRESET, default="balanced"))
    else:
        note("no local rule allows anything until you run: sbx policy init balanced")
