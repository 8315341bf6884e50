"""The registered sandboxes: one JSON file each."""

import os
import re
import time
from contextlib import suppress
from typing import Any, NamedTuple

from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX, Subject
from . import files, paths
from .policies.parse import check_name
from .state_files import StateFormat, field, texts

VERSION = 1
_FORMAT = StateFormat("sandbox record", VERSION, "delete it and create the sandbox again")
# The first release reads no version and skips unknown keys, so it would let a `trusts_ca` guest past the wire guard.
# It does refuse a record that has no `name`. Such a guest's name is therefore stored under this key.
_GUEST_NAME = "trusting_guest"


class Sandbox(NamedTuple):
    """A registered sandbox: a name that rules and log rows refer to, and how its clients are recognised.

    A client is known by `token`, its proxy password, or by an address in one of the ranges of `sources`. `workspaces`
    are absolute paths, with `:ro` after a read-only one. With `trusts_ca`, its clients have the proxy's CA, so their
    redirected TLS can be decrypted.
    """

    name: str
    token: str = ""
    created_at: float = 0.0
    workspaces: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    kits: tuple[str, ...] = ()
    profile: str | None = None
    audit: bool = False
    trusts_ca: bool = False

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
    return _FORMAT.load(path, _from_record)


def _from_record(stored: dict[str, Any]) -> Sandbox:
    record = {"token": "", "created_at": 0, "workspaces": [], "sources": [], "kits": [], "audit": False, **stored}
    trusts_ca = _GUEST_NAME in record
    return Sandbox(
        name=field(record, _GUEST_NAME if trusts_ca else "name", str),
        token=field(record, "token", str),
        created_at=field(record, "created_at", float),
        workspaces=texts(record, "workspaces"),
        sources=texts(record, "sources"),
        kits=texts(record, "kits"),
        profile=None if record.get("profile") is None else field(record, "profile", str),
        audit=field(record, "audit", bool),
        trusts_ca=trusts_ca,
    )


def load_all() -> list[Sandbox]:
    return [load(path) for path in files.listing(folder(), ".json")]


def exists(name: str) -> bool:
    return files.exists(_path(name))


def find(name: str) -> Sandbox | None:
    return _FORMAT.load_if_present(_path(name), _from_record)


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
    record = sandbox._asdict()
    if record.pop("trusts_ca"):
        record[_GUEST_NAME] = record.pop("name")
    _FORMAT.save(_path(sandbox.name), record)


def refuse_if_newer(name: str) -> None:
    """Call this before deleting anything that belongs to a sandbox, since a newer release's record will stay."""
    _FORMAT.refuse_if_newer(_path(name))


def remove(name: str) -> None:
    """Forget a sandbox and its kits. Its local rules and its log rows are kept elsewhere."""
    kits = [path for path in files.listing(kits_folder(), ".toml") if os.path.basename(path).startswith(f"{name}@")]
    _FORMAT.remove(_path(name))
    for path in kits:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _path(name: str) -> str:
    return os.path.join(folder(), f"{check_name(name)}.json")
