"""Working out all that a sandbox will have, before any of it is made."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ..credentials.kind import SandboxFile
from ..credentials.sandbox_env import file_variables, loopback_ports, sandbox_files, sandbox_variables
from ..policy.engine import Engine
from ..policy.errors import SbxError
from ..store import ca
from ..store.log import writer as log_writer
from ..store.sandboxes import Sandbox
from ..system.file_paths import is_within
from ..system.trusted_programs import find_program, search_path
from . import host_settings, mount_plan, requirements, trust_stores
from .layout import Layout
from .linux import launch, network
from .linux.launch import Plan
from .linux.stage import BIN
from .mount_decision import is_reserved
from .toolchains import SBX_FOLDERS
from .toolchains.settings import carry
from .workspaces import MountJudge, Workspace, writable_paths

# For a user whose home folder is the root or is missing, as a service account's may be.
_SPARE_HOME = "/home/sandbox"
# A second way to the sandbox's own home folder, for when a workspace lies over it.
_OWN_HOME = "/run/sbx-home"


def plan(
    engine: Engine, sandbox: Sandbox, workspaces: Sequence[Workspace], command: Sequence[str], given: Mapping[str, str]
) -> Plan:
    """`given` are variables that beat all others. The mount decisions are logged, also when one is a refusal."""
    if not engine.policies and not engine.refusal:
        raise SbxError("there is no policy yet, so no folder may be mounted", "sbx policy init balanced")
    # An earlier sandbox may have left a program in a workspace that is on PATH.
    writable = writable_paths(workspaces)
    bwrap, nft = (requirements.program(name, writable) for name in ("bwrap", "nft"))
    real_home = os.path.realpath(os.path.expanduser("~"))
    home = real_home if os.path.isdir(real_home) and not is_reserved(real_home) else _SPARE_HOME
    judge = MountJudge(engine, sandbox.subject, real_home)
    try:
        layout = mount_plan.plan(workspaces, judge, home, launch.stage_folder())
    finally:
        is_logged = log_writer.append(judge.events)
    folder, user = _starting_folder(workspaces, layout, home), launch.user_name()
    hostname = sandbox.name[:63]
    # The listener says which sandbox this is, so the token stays outside.
    handed = sandbox_variables(sandbox._replace(token=""), network.FORWARD_ADDRESS, launch.CA_BUNDLE, own_loopback=True)
    credential_files = sandbox_files(sandbox, handed)
    variables = {
        **host_settings.variables(),
        **handed,
        **file_variables(credential_files, _folder_for(credential_files, layout, home)),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join([handed["NO_PROXY"], *network.own_names(hostname)])),
        # Root's tar gives files to their owners in the archive, and fails where there is only one user.
        **({"TAR_OPTIONS": "--no-same-owner"} if os.geteuid() == 0 else {}),
        "PATH": os.pathsep.join(dict.fromkeys([BIN, *search_path()])),
        "HOME": home,
        "PWD": folder,
        "USER": user,
        "LOGNAME": user,
        "BROWSER": launch.BROWSER,
        **given,
    }
    home_files = host_settings.home_files(find_program("git", writable))
    home_files.texts.update({file.name: file.text for file in credential_files})
    toolchains = carry(layout, [folder, *(workspace.path for workspace in workspaces)], variables, judge.denies)
    variables = toolchains.variables | variables
    bundle = ca.bundle() + toolchains.certificates
    trust = trust_stores.add_to(layout, variables, bundle)
    notices = [*home_files.warnings, *toolchains.warnings, *trust.warnings]
    if not is_logged:
        notices.append("the log cannot be written, so this run's mounts are not in it; try: sbx doctor")
    return Plan(
        hostname=hostname,
        command=list(command),
        variables=variables | trust.variables,
        folder=folder,
        layout=layout,
        home_files=home_files.texts | toolchains.home_files | trust.home_files,
        ca_bundle=bundle,
        bwrap=bwrap,
        nft=nft,
        host_ports=(*toolchains.host_ports, *loopback_ports(sandbox)),
        warnings=tuple(notices),
    )


def warnings(plan: Plan) -> Iterator[str]:
    """What went wrong in planning, and what the sandbox can write that is sure to run outside it."""
    yield from plan.warnings
    if plan.layout.kind(os.path.realpath(os.path.expanduser("~"))) == "write":
        yield "the workspace is your home folder, so the sandbox can change your shell's start-up files"
    if any(plan.layout.kind(os.path.realpath(path)) == "write" for path in SBX_FOLDERS):
        yield "sbx is installed in the workspace, so the sandbox can change sbx itself"
    elif any(plan.layout.kind(os.path.realpath(path)) == "write" for path in sys.path):
        yield "PYTHONPATH leads into the workspace, so the sandbox can add to the modules that sbx loads"


def _folder_for(credential_files: Sequence[SandboxFile], layout: Layout, home: str) -> str:
    """Where the sandbox sees files that are written to its own home folder."""
    if all(layout.kind(os.path.join(home, file.name)) == "own" for file in credential_files):
        return home
    layout.own(_OWN_HOME, "--bind", os.path.join(launch.stage_folder(), "home"))
    return _OWN_HOME


def _starting_folder(workspaces: Sequence[Workspace], layout: Layout, home: str) -> str:
    # The current folder may have been deleted.
    with suppress(FileNotFoundError):
        if layout.shows(os.getcwd()) and any(is_within(os.getcwd(), workspace.path) for workspace in workspaces):
            return os.getcwd()
    return next((workspace.path for workspace in workspaces if os.path.isdir(workspace.path)), home)
