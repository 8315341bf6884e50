"""Which sandbox a `sbx run` is.

A run with no name is the sandbox of its workspaces, named after the first folder and a digest of them all. So another
list of workspaces is another sandbox, with other rules.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from ..credentials import index as secrets
from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX, Policy
from ..store import homes, sandboxes
from ..store.sandboxes import Sandbox
from ..store.snapshot import Snapshot
from ..system.file_paths import is_within
from . import janitor, registration
from .registration import CreateOptions
from .workspaces import current_folder

# Creates a sandbox from its name, workspaces and options. The command line supplies it, as a kit may need consent.
Register = Callable[[str, Sequence[str], CreateOptions], Sandbox]


@contextmanager
def sandbox_for(
    name: str | None, workspaces: Sequence[str], options: CreateOptions, register: Register
) -> Iterator[Sandbox]:
    """The named sandbox, or the one of these workspaces. Both are made on first use, and kept.

    What `options` grant must not reach a later run that does not ask for it. So with options and no name, the sandbox
    is a new one that is removed when the block ends.
    """
    stored = sandboxes.get(name).workspaces if name and sandboxes.exists(name) else ()
    wanted = tuple(workspaces or stored or [current_folder()])
    if name is not None:
        with _kept(name, wanted, options, register) as sandbox:
            yield sandbox._replace(workspaces=wanted)
        return
    if not any(options):
        with _kept(_name_of_workspaces(wanted), wanted, options, register) as sandbox:
            # The digest is short, so the name may already belong to other workspaces.
            if sandbox.workspaces == wanted:
                yield sandbox
                return
    ephemeral = _name(wanted, sandboxes.ephemeral_suffix())
    with janitor.afterwards(lambda: registration.forget(ephemeral)):
        yield register(ephemeral, wanted, options)


def stricter_neighbours(snapshot: Snapshot, sandbox: Sandbox) -> list[str]:
    """The sandboxes of other unnamed runs in these folders, if they have a deny or an ask that `sandbox` lacks.

    The current folder counts too, since `--workspace` replaces it and is easily taken to add to it.
    """
    folders = [_folder(workspace) for workspace in sandbox.workspaces]
    # The current folder may have been deleted, if the run names its workspaces.
    with suppress(FileNotFoundError):
        folders.append(os.getcwd())
    neighbours = [
        other
        for other in snapshot.sandboxes.values()
        if other.name != sandbox.name and _is_unnamed(other) and _shares_files(other, folders)
    ]
    stricter = []
    for other in neighbours:
        theirs = [policy for policy in snapshot.engine.policies if policy.scope == f"sandbox:{other.name}"]
        if theirs and _restrict_more(theirs, snapshot.engine.policies_for(sandbox.subject)):
            stricter.append(other.name)
    return stricter


def _restrict_more(theirs: Sequence[Policy], ours: Sequence[Policy]) -> bool:
    from ..policy.network.rule_search import deny_more

    if _restrictions(theirs) - _restrictions(ours):
        return True
    return any(deny_more(policy.network, [one.network for one in ours]) for policy in theirs)


def _restrictions(policies: Iterable[Policy]) -> set[object]:
    """The paths and commands that these policies deny or ask about. Two rules that say the same give equal values."""
    found: set[object] = set()
    for policy in policies:
        for mount in policy.filesystem:
            if mount.decision == "deny":
                found.update((path, action) for path in mount.resources for action in mount.actions)
        found.update(rule._replace(id="") for rule in policy.commands if rule.action != "allow")
    return found


def _is_unnamed(sandbox: Sandbox) -> bool:
    return bool(sandbox.workspaces) and sandbox.name == _name_of_workspaces(sandbox.workspaces)


def _shares_files(sandbox: Sandbox, folders: Sequence[str]) -> bool:
    return any(
        is_within(theirs, ours) or is_within(ours, theirs)
        for theirs in map(_folder, sandbox.workspaces)
        for ours in folders
    )


def _folder(workspace: str) -> str:
    path, _writable = sandboxes.split_workspace(workspace)
    return path


def _name_of_workspaces(workspaces: Sequence[str]) -> str:
    digest = hashlib.sha256(os.fsencode("\0".join(workspaces))).hexdigest()
    return _name(workspaces, digest[:6])


def _name(workspaces: Sequence[str], ending: str) -> str:
    folder = os.path.basename(_folder(workspaces[0]))
    start = re.sub("[^a-z0-9]+", "-", folder.lower())[:24].strip("-")
    return f"{start or 'run'}-{ending}"


@contextmanager
def _kept(name: str, workspaces: Sequence[str], options: CreateOptions, register: Register) -> Iterator[Sandbox]:
    """The sandbox of this name. A new one whose command cannot start is removed, so a mistyped path is not kept."""
    if (sandbox := _register_if_new(name, workspaces, options, register)) is None:
        sandbox = sandboxes.get(name)
        _require_agreement(sandbox, options)
        yield sandbox
        return
    try:
        yield sandbox
    except SbxError:
        # Its local rules stay, as they may have been written before it was created.
        sandboxes.remove(name)
        secrets.forget_sandbox(name)
        homes.remove(name)
        raise


def _register_if_new(
    name: str, workspaces: Sequence[str], options: CreateOptions, register: Register
) -> Sandbox | None:
    if name == DEFAULT_SANDBOX or sandboxes.exists(name):
        return None
    try:
        return register(name, workspaces, options)
    except SbxError:
        # Another run may have made it meanwhile.
        if sandboxes.exists(name):
            return None
        raise


def _require_agreement(sandbox: Sandbox, options: CreateOptions) -> None:
    """The command line that made a sandbox may be run again, but it cannot change the sandbox."""
    if option := registration.differing_option(sandbox, options):
        remedy = f"choose another --name, or begin again with: sbx rm {sandbox.name}"
        if option == "--deny-network":
            remedy = f"sbx policy deny network HOST --sandbox {sandbox.name}"
        raise SbxError(f'the sandbox "{sandbox.name}" was created without this {option}', remedy)
