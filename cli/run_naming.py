"""Which sandbox a `sbx run` is."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..credentials import index as secrets
from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX
from ..sandbox import janitor
from ..sandbox.workspaces import current_folder
from ..store import sandboxes
from ..store.sandboxes import Sandbox
from .output import note
from .sandbox import forget, register, source_range


@contextmanager
def sandbox_for(name: str | None, workspaces: Sequence[str], options: dict[str, Any]) -> Iterator[Sandbox]:
    """The named sandbox, or the one of these workspaces: both are made on first use, and kept.

    What `options` grant must not reach a later run that does not ask for it. So with those and no name, the sandbox is
    a new one that goes when the block ends.
    """
    stored = sandboxes.get(name).workspaces if name and sandboxes.exists(name) else ()
    wanted = tuple(workspaces or stored or [current_folder()])
    if name is not None:
        with _kept(name, wanted, options) as sandbox:
            yield sandbox._replace(workspaces=wanted)
        return
    if not any(options.values()):
        digest = hashlib.sha256(os.fsencode("\0".join(wanted))).hexdigest()
        with _kept(_name(wanted, digest[:6]), wanted, options) as sandbox:
            # So short a digest can be made to collide.
            if sandbox.workspaces == wanted:
                yield sandbox
                return
    passing = _name(wanted, sandboxes.ephemeral_suffix())
    with janitor.afterwards(lambda: forget(passing)):
        yield register(passing, workspaces=wanted, **options)


def _name(workspaces: Sequence[str], ending: str) -> str:
    folder = os.path.basename(sandboxes.split_workspace(workspaces[0])[0])
    return f"{re.sub('[^a-z0-9]+', '-', folder.lower())[:24].strip('-') or 'run'}-{ending}"


@contextmanager
def _kept(name: str, workspaces: Sequence[str], options: dict[str, Any]) -> Iterator[Sandbox]:
    """A new sandbox whose command cannot start is not kept, so that a mistyped workspace does not stick."""
    if (sandbox := _register_if_new(name, workspaces, options)) is None:
        sandbox = sandboxes.get(name)
        _require_agreement(sandbox, options)
        yield sandbox
        return
    try:
        yield sandbox
    except SbxError:
        # Rules that were waiting for this name go on waiting.
        sandboxes.remove(name)
        secrets.forget_sandbox(name)
        raise


def _register_if_new(name: str, workspaces: Sequence[str], options: dict[str, Any]) -> Sandbox | None:
    if name == DEFAULT_SANDBOX or sandboxes.exists(name):
        return None
    try:
        return register(name, workspaces=workspaces, **options)
    except SbxError:
        # Another run may have made it meanwhile.
        if sandboxes.exists(name):
            return None
        raise


def _require_agreement(sandbox: Sandbox, options: dict[str, Any]) -> None:
    """The command line that made a sandbox may be run again, but it cannot change the sandbox."""
    differs = {
        "--audit": options["audit"] and not sandbox.audit,
        "--profile": options["profile"] not in (None, sandbox.profile),
        "--source": not set(map(source_range, options["sources"])) <= set(sandbox.sources),
    }
    if with_kits := any(options[key] for key in ("kits", "kit_arguments", "kit_secrets")):
        from ..authoring.kits import install as kits

        names = {kit.name for kit in kits.load_all(options["kits"], options["kit_arguments"])}
        differs["--kit"] = not names or not names <= set(sandbox.kits)
    if option := next(filter(differs.get, differs), None):
        raise SbxError(
            f'the sandbox "{sandbox.name}" was created without this {option}',
            f"choose another --name, or begin again with: sbx rm {sandbox.name}",
        )
    if with_kits:
        note(
            f"{sandbox.name} keeps its kits as they were when it was created; to read them again: sbx rm {sandbox.name}"
        )
