"""Putting the command guard inside a sandbox."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Sequence

from ..guard.integrations.agents import Agent, agents_with_hooks
from ..guard.integrations.locations import is_shim
from ..guard.integrations.shims import guarded_programs, shim_script
from ..guard.policy_client import SOCKET_VARIABLE
from ..policy.model import Policy
from ..system.trusted_programs import SYSTEM_PATH
from . import shim_tables
from .layout import RUNTIME, Layout
from .linux import kernel
from .linux.launch import Sockets
from .linux.stage import BIN, StagingArea

SOCKET = f"{RUNTIME}/guard.sock"
VARIABLES = {SOCKET_VARIABLE: SOCKET}


def named_programs(policies: Iterable[Policy]) -> set[str]:
    """The programs that a user's, a kit's or an organisation's rules block or ask about by name."""
    rules = (rule for policy in policies for rule in policy.commands if rule.action != "allow")
    names = (name for rule in rules for spelling in rule.spellings for name in spelling[0].split("|"))
    return {name for name in names if re.fullmatch(r"\w[\w.+-]*", name) and name not in ("sbx", "safebox")}


def install_files(stage: StagingArea, *, path: Sequence[str], also: Iterable[str]) -> Sockets:
    """Guard the packs' programs and `also` those that other rules name, where they are on `path` or in the system."""
    folders = _program_folders(path)
    copies = {tool: _copies(stage.layout, folders, tool) for tool in {*guarded_programs(), *also}}
    installed = {tool: found for tool, found in copies.items() if not all(map(is_shim, found))}
    _shim(stage, installed)
    return [("guard", stage.listen(SOCKET)), (shim_tables.ROLE, shim_tables.hand_over(stage, installed))]


def _program_folders(path: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(map(os.path.realpath, (*path, *SYSTEM_PATH))))


def agents_present(layout: Layout, path: Sequence[str], command: str) -> list[Agent]:
    """The agents with hooks that the sandbox starts, or could start."""
    folders, started = _program_folders(path), os.path.basename(command)
    return [
        agent
        for agent in agents_with_hooks()
        if any(program == started or _copies(layout, folders, program) for program in agent.programs)
    ]


def _copies(layout: Layout, folders: Sequence[str], tool: str) -> list[str]:
    paths = (os.path.join(folder, tool) for folder in folders)
    return [path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path) and layout.shows(path)]


def _shim(stage: StagingArea, copies: dict[str, list[str]]) -> None:
    """A shim takes the place of each copy, so a tool that is not installed does not seem to be.

    A copy that must stay where it is gets a shim ahead of it on PATH instead.
    """
    movable = [path for found in copies.values() for path in found if _can_move(stage, path)]
    aside = stage.set_aside([path for path in movable if not is_shim(path)])
    covers: dict[str, bytes] = {}
    for tool, found in copies.items():
        first = next(path for path in found if not is_shim(path))
        if first not in aside:
            stage.write(f"{BIN}/{tool}", _script(tool, aside.get(os.path.realpath(first), "")), 0o755)
        # The user's own shims would look along PATH, and find only ours.
        covers |= {path: _script(tool, aside.get(path) or aside.get(first, first)) for path in found if path in movable}
    for path, script in covers.items():
        kernel.cover(path, stage.write(f"{RUNTIME}/shims{path}", script, 0o755))


def _can_move(stage: StagingArea, path: str) -> bool:
    """Whether a shim may take this program's place.

    It may not in a workspace, which is the user's own. Nor may it replace the sh and Python that shims run on, or any
    other Python, which finds its libraries by its own path.
    """
    runs_shims = os.path.realpath(path) in map(os.path.realpath, ("/bin/sh", sys.executable))
    return stage.layout.kind(path) == "read" and not runs_shims and not os.path.basename(path).startswith("python")


def _script(tool: str, real: str) -> bytes:
    """A shim for the sandbox. It names the daemon's socket itself, so that it also works under `env -i`."""
    return shim_script(tool, real, f"export {SOCKET_VARIABLE}={SOCKET}\n{shim_tables.consultation(tool)}")
