"""The registered sandboxes: one JSON file each."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from typing import Any, NamedTuple

from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX, Subject
from . import files, paths
from .policies.parse import check_name
from .toml_reader import FileError

VERSION = 1


class Sandbox(NamedTuple):
    """`workspaces` are absolute paths, with `:ro` after a read-only one. `sources` are address ranges."""

    name: str
    token: str = ""
    created_at: float = 0.0
    workspaces: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    kits: tuple[str, ...] = ()
    profile: str | None = None
    audit: bool = False

    @property
    def subject(self) -> Subject:
        return Subject(self.name, self.profile, self.audit)


def split_workspace(text: str) -> tuple[str, bool]:
    """The path of `PATH[:ro]`, with `~` expanded, and whether it is writable."""
    return os.path.expanduser(text.removesuffix(":ro")), not text.endswith(":ro")


def folder() -> str:
    return paths.state_path("sandboxes")


def kits_folder() -> str:
    """Holds the policies that kits gave to sandboxes, as `SANDBOX@KIT.toml`."""
    return paths.state_path("kits")


def ephemeral_suffix() -> str:
    """What ends the name of a sandbox that lasts for one run."""
    return f"once-{os.urandom(4).hex()}"


def base_name(name: str) -> str:
    """A name without the part that differs from run to run."""
    return re.sub(r"(?<=once)-[0-9a-f]{8}$", "", name)


def load(path: str) -> Sandbox:
    try:
        stored = json.loads(files.read_text(path))
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        return Sandbox(**{key: value for key, value in fields.items() if key in Sandbox._fields})
    except (ValueError, TypeError, AttributeError):
        raise FileError(path, 0, "not a valid sandbox record", "delete it and create the sandbox again") from None


def load_all() -> list[Sandbox]:
    return [load(path) for path in files.listing(folder(), ".json")]


def exists(name: str) -> bool:
    return os.path.exists(_path(name))


def find(name: str) -> Sandbox | None:
    return load(_path(name)) if exists(name) else None


def unknown(name: str) -> SbxError:
    return SbxError(f'no sandbox is named "{name}"', f"sbx ls, or sbx create {name}")


def get(name: str) -> Sandbox:
    """A registered sandbox, or `default`, which always exists."""
    if name == DEFAULT_SANDBOX:
        return find(name) or Sandbox(name)
    if (sandbox := find(name)) is None:
        raise unknown(name)
    return sandbox


def create(sandbox: Sandbox) -> Sandbox:
    """Register a sandbox, and give it its token."""
    from ipaddress import ip_network

    with files.locked(folder()):
        if sandbox.name == DEFAULT_SANDBOX or find(sandbox.name):
            raise SbxError(f'a sandbox named "{sandbox.name}" already exists', "choose another name")
        for other in load_all():
            for ours, theirs in ((ours, theirs) for ours in sandbox.sources for theirs in other.sources):
                if ip_network(ours) == ip_network(theirs):
                    raise SbxError(f'the source {ours} already belongs to the sandbox "{other.name}"')
        sandbox = sandbox._replace(token=os.urandom(16).hex(), created_at=time.time())
        save(sandbox)
    return sandbox


def save(sandbox: Sandbox) -> None:
    files.write_atomic(_path(sandbox.name), json.dumps({"version": VERSION, **sandbox._asdict()}, indent=2) + "\n")


def remove(name: str) -> None:
    """Forget a sandbox and its kits. Its local rules and its log rows are kept elsewhere."""
    kits = [path for path in files.listing(kits_folder(), ".toml") if os.path.basename(path).startswith(f"{name}@")]
    for path in (_path(name), *kits):
        with suppress(FileNotFoundError):
            os.unlink(path)


def _path(name: str) -> str:
    return os.path.join(folder(), f"{check_name(name)}.json")
