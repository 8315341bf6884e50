"""`sbx run`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ..guard.diagnostics import verbose_variables
from ..policy.errors import SbxError
from ..sandbox.registration import CreateOptions
from ..store import sandboxes
from . import ports
from .attributing import attributed
from .docker_flags import global_flags
from .live_runs import fill_closed_streams, variables_option
from .options import complete_sandbox, example, sandbox_name
from .output import note
from .sandbox import create_options, register

if TYPE_CHECKING:
    from ..sandbox.ports import Opened, Spec
    from ..sandbox.request import RunRequest
    from ..sandbox.workspaces import Workspace
    from ..store.sandboxes import Sandbox
    from ..store.snapshot import Snapshot


@global_flags
@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog=example(
        "sbx run claude", "sbx run -- npm test", "sbx run --name build --workspace . --workspace ~/data:ro -- bash"
    ),
)
@click.option(
    "--name",
    metavar="NAME",
    callback=sandbox_name,
    shell_complete=complete_sandbox,
    help="Run as this sandbox, which is created if need be.  [default: one named after the workspace]",
)
@variables_option
@ports.publish_option
@click.option("--unattended", is_flag=True, help="Have the agent skip its own permission prompts.")
@click.option(
    "--home",
    type=click.Choice(["kept", "fresh"], case_sensitive=False),
    help="Keep the home folder until `sbx rm`, or start with an empty one.  [default: kept for an agent, else fresh]",
)
@click.option(
    "--protect/--no-protect",
    default=None,
    help="Protect git's hooks and config, and the project's agent and editor settings.  [default: for an agent]",
)
@click.option(
    "--checkpoint/--no-checkpoint",
    default=None,
    help="Save the workspaces' files first, for `sbx diff` and `sbx undo`.  [default: for an agent]",
)
@click.option("--ssh-agent", is_flag=True, help="Let your ssh agent sign commits and log in to allowed hosts.")
@create_options
@click.argument("command", nargs=-1, required=True)
def run(
    name: str | None,
    variables: dict[str, str],
    publish: Sequence[Spec],
    workspaces: Sequence[str],
    command: Sequence[str],
    unattended: bool,
    home: str | None,
    protect: bool | None,
    checkpoint: bool | None,
    ssh_agent: bool,
    **options: Any,
) -> None:
    """Run an agent or any command in a sandbox whose only way out is the proxy (Linux).

    It sees the workspaces, by default the current folder, and read-only the system and the tools on PATH. The daemon is
    started if need be, and the exit status is the command's.

    Claude Code, Codex, Gemini CLI, Copilot CLI, opencode, Cursor and aider start with copies of your settings for them.
    """
    from ..authoring.registries.catching_up import catch_up
    from ..sandbox import naming, requirements
    from ..sandbox.request import RunRequest
    from ..sandbox.supervisor import Interrupted
    from ..sandbox.workspaces import Workspace
    from ..store.snapshot import load_snapshot

    requirements.check_platform()
    fill_closed_streams()
    request = RunRequest.of(
        command,
        variables,
        unattended=unattended,
        home=home,
        protect=protect,
        ssh_agent=ssh_agent,
        checkpoint=checkpoint,
    )
    given = [Workspace.parse(text) for text in workspaces]
    asked = CreateOptions(**options)
    existed = name is not None and sandboxes.exists(name)
    try:
        with ports.opening(publish) as opened, ExitStack() as stack:
            with attributed("run"):
                sandbox = stack.enter_context(naming.sandbox_for(name, list(map(str, given)), asked, register))
                mounts = given or list(map(Workspace.parse, sandbox.workspaces))
                catch_up(note, [one.path for one in mounts if one.writable])
            snapshot = load_snapshot()
            if existed and asked.mentions_kits:
                note(f"{name} keeps its kits as they were when it was created; to read them again: sbx rm {name}")
            if name is None:
                _warn_of_other_rules(sandbox, naming.stricter_neighbours(snapshot, sandbox))
            status = _run(stack, snapshot, sandbox, mounts, request, opened)
    except Interrupted as interrupt:
        interrupt.pass_on()
    sys.exit(status)


def _warn_of_other_rules(sandbox: Sandbox, stricter: Sequence[str]) -> None:
    for other in stricter:
        note(
            f"this run is the sandbox {sandbox.name}, as its workspaces or options differ from those of {other}, "
            f"so the deny and ask rules of {other} do not hold here; see them with `sbx policy ls {other} --wide`, "
            f"or run as that sandbox with --name {other}",
            "warning",
        )


def _cluster_warnings(snapshot: Snapshot, sandbox: str) -> list[str]:
    from ..authoring import unguarded_clusters

    try:
        return [f"{one.sentence}; try: {one.remedy}" for one in unguarded_clusters.find(snapshot, [sandbox])]
    except SbxError as error:
        return [f"it is not known which clusters are guarded: {error}"]


def _run(
    stack: ExitStack,
    snapshot: Snapshot,
    sandbox: Sandbox,
    workspaces: Sequence[Workspace],
    request: RunRequest,
    opened: Sequence[Opened],
) -> int:
    from ..proxy import autostart
    from ..sandbox import install_guard, planning
    from ..sandbox.attachment import Attachment
    from ..sandbox.checkpoints import RunCheckpoints
    from ..sandbox.home.furnishing import Furnishing
    from ..sandbox.linux.launch import Sockets, launch
    from ..sandbox.linux.stage import StagingArea
    from ..sandbox.projects import Projects
    from ..sandbox.remote_access import RemoteAccess
    from ..sandbox.stray_work import StrayWork
    from ..sandbox.workspaces import writable_paths
    from ..store import written_folders
    from ..store.policies import daemon_loading

    engine, warn = snapshot.engine, partial(note, label="warning")
    variables = install_guard.VARIABLES | verbose_variables() | request.variables
    plan = planning.plan(engine, sandbox, workspaces, request.command, variables)
    # This comes before the placeholders for protected paths are made, and so its report comes after they are gone.
    checkpoints = RunCheckpoints(stack, sandbox.name, workspaces, plan.layout, request, note)
    projects = Projects(stack, snapshot, sandbox, workspaces, plan, warn, protect=request.protect)
    home = Furnishing(snapshot, sandbox, workspaces, plan, request.agent, is_kept=request.keeps_home)
    access = RemoteAccess(stack, snapshot, sandbox, workspaces, plan, warn)
    access.add(projects, home.draft, ssh_agent=request.ssh_agent)
    stray = StrayWork(stack, plan.layout, workspaces, home.draft, warn)
    if request.agent:
        home.protect_hosts_settings()
    for warning in (*planning.warnings(plan), *home.warnings, *_cluster_warnings(snapshot, sandbox.name)):
        warn(warning)
    for text in request.agent.notes if request.agent else ():
        note(text)

    def install_files(stage: StagingArea) -> Sockets:
        projects.install(stage)
        access.install(stage)
        home.draft.apply(stage)
        named = install_guard.named_programs(engine.command_policies(sandbox.subject))
        path = plan.variables["PATH"].split(os.pathsep)
        return [*install_guard.install_files(stage, path=path, also=named), checkpoints.listen(stage)]

    written_folders.add(writable_paths(workspaces))
    autostart.ensure_running(note, warn)
    daemon_loading.wait_for_all()
    attachment = Attachment(sandbox.name, writable_paths(workspaces))
    with home.while_running(warn) as home_is_ready:

        def serve(sockets: Sockets) -> None:
            attachment.begin(checkpoints.take_over(sockets))
            home_is_ready()
            access.begin()

        def on_built(first_pid: int) -> None:
            stray.begin(first_pid)
            projects.begin(first_pid)

        return launch(plan, install_files, serve, name=sandbox.name, publish=opened, on_built=on_built)
