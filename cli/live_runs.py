"""What `sbx run`, `sbx exec` and `sbx ports` share: their options, and choosing among a sandbox's live runs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

import click

from ..policy.errors import SbxError
from ..store import live_runs, sandboxes
from ..store.live_runs import Run
from .output import note


def _variables(_context: click.Context, _parameter: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    variables = {}
    for name, has_value, value in (text.partition("=") for text in texts):
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            # It is not quoted, as it may be a secret that was given without a name.
            raise click.BadParameter("write NAME, to pass a variable on, or NAME=VALUE")
        if has_value or name in os.environ:
            variables[name] = value if has_value else os.environ[name]
    return variables


variables_option = click.option(
    "-e", "--env", "variables", multiple=True, metavar="NAME[=VALUE]", callback=_variables, help="Pass in a variable."
)
run_option = click.option(
    "--run", "pid", type=int, metavar="PID", help="Where several are live, the `sbx run` with this process ID."
)


def fill_closed_streams() -> None:
    """Open /dev/null on each closed standard stream. Else our next file would take its number and reach the command."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def matching(name: str, pid: int | None) -> list[Run]:
    runs = live_runs.of_sandbox(name)
    if not runs:
        sandboxes.get(name)
    if pid is not None and not (runs := [run for run in runs if run.launcher.pid == pid]):
        raise SbxError(f'the sandbox "{name}" has no run with the process ID {pid}', "sbx ls --json")
    return runs


def choose(name: str, pid: int | None) -> Run:
    """The oldest run is the default, as that is the long-lived one: an agent or a dev server."""
    if not (runs := matching(name, pid)):
        raise SbxError(f'the sandbox "{name}" is not running', f"start it with: sbx run --name {name} -- COMMAND")
    oldest, *others = runs
    if others:
        choices = ", ".join(f"--run {run.launcher.pid} ({run.program})" for run in others)
        note(f"{name} has {len(runs)} runs, and this uses the oldest ({oldest.program}); for another, add {choices}")
    return oldest
