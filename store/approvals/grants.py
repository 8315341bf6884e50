"""Answered approvals: one small file for each grant, so that deleting it spends a single-use grant exactly once."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ...policy.api_targets import API_PREFIX
from ...policy.approvals import FROM_ENDPOINT
from ...policy.errors import SbxError
from ...policy.model import Grant, GrantKind, Lifetime
from .. import files, paths
from ..state_files import StateFormat
from ..toml_reader import FileError

_FORMAT = StateFormat("approval", 1, "delete the file")
# How long a hook's pass waits for the shim that the same command meets next.
HANDOVER_SECONDS = 120
_SHORTEST_ID = 4

# Version 1 of the format marks these kinds by the end of the file's id. Nothing outside this module knows that.
_SUFFIXES = {GrantKind.API_WINDOW: "-api", GrantKind.SHIM_PASS: "-again"}


class StoredGrant(NamedTuple):
    """A grant with its expiry: a Unix time, or None if it lasts until it is spent or removed."""

    grant: Grant
    expires: float | None

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


def folder() -> str:
    return paths.state_path("grants")


def stored_id(grant: Grant) -> str:
    """The name of a grant's file, by which `sbx policy approval ls --granted` lists it."""
    return grant.id + _SUFFIXES.get(grant.kind, "")


def log_type(grant: Grant) -> str:
    """The TYPE of the log rows that a grant bears on."""
    return "network" if grant.kind is GrantKind.NETWORK else "command"


def kind_of(log_type: str, resource: str) -> GrantKind:
    """The kind of grant that answers a refusal, given its TYPE and HOST in the log."""
    if log_type == "network":
        return GrantKind.NETWORK
    return GrantKind.API_CALL if resource.startswith(API_PREFIX) else GrantKind.COMMAND


def load(path: str) -> StoredGrant:
    return _FORMAT.load(path, _from_file)


def add(grant: Grant, seconds: float | None = None, *, from_endpoint: bool = False) -> Grant:
    """Store a grant under a new id. Those that have run out go, since the guard reads them all for every command."""
    for stored in _readable():
        if stored.expired:
            remove(stored.grant)
    return _write(grant._replace(id=f"approval-{os.urandom(6).hex()}{FROM_ENDPOINT if from_endpoint else ''}"), seconds)


def granted() -> list[StoredGrant]:
    """The grants that have not run out."""
    return [stored for stored in _readable() if not stored.expired]


def remove(grant: Grant) -> bool:
    """Delete a grant. Of several processes that try, one is told True."""
    try:
        os.unlink(_path(grant))
    except FileNotFoundError:
        return False
    return True


def revoke(text: str) -> list[Grant]:
    """Delete a grant, named by its id or by a start of its digits, with the passes that were made from it."""
    digits = text.strip().lower().removeprefix("approval-")
    found = [one.grant for one in granted() if stored_id(one.grant).startswith(f"approval-{digits}")]
    if len(digits) < _SHORTEST_ID:
        found = []
    if len(set(map(approval_of, found))) != 1:
        cause = "several approvals have an id that starts" if found else "no approval in force has the id"
        raise SbxError(f'{cause} "{text}"', "sbx policy approval ls --granted")
    from ..log.changes import record_withdrawal
    from . import runs

    runs.remove(found[0].sandbox, approval_of(found[0]))
    if removed := [grant for grant in found if remove(grant)]:
        record_withdrawal(removed[0])
    return removed


def remove_all(sandbox: str | None = None) -> None:
    """Delete the grants, and the requests that wait for an answer, of one sandbox or of all."""
    from ..log.changes import record_withdrawal
    from ..log.reader import opened
    from . import runs

    runs.remove(sandbox)
    in_force = (stored.grant for stored in granted() if stored.grant.kind is not GrantKind.SHIM_PASS)
    withdrawn = [grant for grant in in_force if sandbox in (None, grant.sandbox)]
    for path in files.listing(folder(), ".json"):
        # A file that does not load grants nothing, and a missing one was spent meanwhile.
        with suppress(FileError, FileNotFoundError):
            if sandbox is None or load(path).grant.sandbox == sandbox:
                os.unlink(path)
    for grant in withdrawn:
        record_withdrawal(grant)
    with suppress(SbxError), opened() as database:
        database.execute("DELETE FROM pending WHERE ?1 IS NULL OR sandbox = ?1", (sandbox,))


def spend(grant: Grant) -> bool:
    """Use a grant. False if it was for one use and another request had it first."""
    return grant.lifetime is not Lifetime.ONCE or remove(grant)


def add_pass(shim_pass: Grant, place: int, seconds: float) -> None:
    """Store the pass for the command at one place in an approved text. It has the id of the grant that it came from."""
    _write(shim_pass._replace(id=f"{shim_pass.id}.{place}" if place else shim_pass.id), seconds)


def approval_of(grant: Grant) -> str:
    """The id of a grant, or of the one that a pass came from."""
    return grant.id.partition(".")[0]


def _encode(grant: Grant) -> dict[str, object]:
    return {
        "id": stored_id(grant),
        "sandbox": grant.sandbox,
        "type": log_type(grant),
        "resource": grant.resource,
        "rule_id": grant.rule_id,
        "once": grant.lifetime is Lifetime.ONCE,
        "standing": grant.lifetime is Lifetime.STANDING,
    }


def _from_file(content: dict[str, Any]) -> StoredGrant:
    return StoredGrant(_decode(content["grant"]), None if content["expires"] is None else float(content["expires"]))


def _decode(fields: dict[str, Any]) -> Grant:
    identifier, sandbox, resource, rule_id = (fields[key] for key in ("id", "sandbox", "resource", "rule_id"))
    if not all(isinstance(text, str) for text in (identifier, sandbox, resource, rule_id)):
        raise TypeError("a field is not text")
    if fields["type"] not in ("network", "command"):
        raise ValueError("unknown type")
    kind = kind_of(fields["type"], resource)
    for marked, suffix in _SUFFIXES.items():
        if identifier.endswith(suffix):
            identifier, kind = identifier.removesuffix(suffix), marked
    lifetime = Lifetime.ONCE if fields["once"] else Lifetime.STANDING if fields["standing"] else Lifetime.TIMED
    return Grant(identifier, sandbox, kind, resource, rule_id, lifetime)


def _readable() -> Iterator[StoredGrant]:
    for path in files.listing(folder(), ".json"):
        with suppress(FileError):
            yield load(path)


def _write(grant: Grant, seconds: float | None) -> Grant:
    expires = None if seconds is None else time.time() + seconds
    _FORMAT.save(_path(grant), {"grant": _encode(grant), "expires": expires})
    return grant


def _path(grant: Grant) -> str:
    return os.path.join(folder(), f"{stored_id(grant)}.json")
