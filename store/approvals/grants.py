"""Answered approvals: one small file for each grant, so that deleting it spends a single-use grant exactly once."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ...policy.errors import SbxError
from ...policy.model import APPROVED, Cause, Decision, Grant, Verdict
from .. import files, paths
from ..toml_reader import FileError

VERSION = 1
API_PREFIX = "api:"
# How long the API calls of a command that was approved once, or for good, are let through after it starts.
ONCE_API_SECONDS = 15 * 60
# How long a hook's pass waits for the shim that the same command meets next.
HANDOVER_SECONDS = 120


class StoredGrant(NamedTuple):
    """`expires` is a Unix time, or None for a grant that lasts until it is spent or removed."""

    grant: Grant
    expires: float | None

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


def folder() -> str:
    return paths.state_path("grants")


def load(path: str) -> StoredGrant:
    try:
        stored = json.loads(files.read_text(path))
        return StoredGrant(Grant(**stored["grant"]), None if stored["expires"] is None else float(stored["expires"]))
    except (ValueError, TypeError, KeyError):
        raise FileError(path, 0, "not a valid approval", "delete the file") from None


def add(grant: Grant, seconds: float | None = None) -> Grant:
    """Store a grant under a new id. Those that have run out go, since the guard reads them all for every command."""
    for stored in _readable():
        if stored.expired:
            remove(stored.grant)
    return _write(grant._replace(id=f"approval-{os.urandom(6).hex()}"), seconds)


def open_api(grant: Grant, seconds: float) -> None:
    """Let through the API calls that come under the same rule as an approved command."""
    _write(grant._replace(id=f"{grant.id}-api", resource=API_PREFIX, once=False, standing=False), seconds)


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
    wanted = text.strip().lower().removeprefix("approval-")
    found = [one.grant for one in granted() if len(wanted) >= 4 and one.grant.id.startswith(f"approval-{wanted}")]
    if len({grant.id.split("-")[1] for grant in found}) != 1:
        cause = "several approvals have an id that starts" if found else "no approval in force has the id"
        raise SbxError(f'{cause} "{text}"', "sbx policy approval ls --granted")
    return [grant for grant in found if remove(grant)]


def remove_all(sandbox: str | None = None) -> None:
    """Delete the grants, and the requests that wait for an answer, of one sandbox or of all."""
    from ..log.reader import opened

    for path in files.listing(folder(), ".json"):
        with suppress(FileError, FileNotFoundError):
            if sandbox is None or load(path).grant.sandbox == sandbox:
                os.unlink(path)
    with suppress(SbxError), opened() as database:
        database.execute("DELETE FROM pending WHERE ?1 IS NULL OR sandbox = ?1", (sandbox,))


def spend(grant: Grant) -> bool:
    """Use a grant. False if it was for one use and another request had it first."""
    return not grant.once or remove(grant)


def command_grant(grants: list[Grant], decision: Decision, command: str) -> Grant | None:
    """The grant that answers an `ask`: for this text, or for a command whose API calls come under the same rule."""
    wanted = (command, API_PREFIX) if command.startswith(API_PREFIX) else (command,)
    matching = (
        grant
        for grant in grants
        if grant.type == "command" and grant.rule_id == decision.rule_id and grant.resource in wanted
    )
    return min(matching, key=lambda grant: grant.once, default=None) if decision.verdict is Verdict.ASK else None


def redeem_command(grants: list[Grant], decision: Decision, command: str, *, again: str = "") -> Decision:
    """Turn an `ask` into an allow if one of the sandbox's grants answers it.

    `command` is the text that the log shows: a shell command, or `api:` and an API operation. A hook passes `again`,
    the text that a shim will show when the same command reaches it, so that one use covers both.
    """
    if again:
        # A pass is for the shim alone. Taken by the hook, it would make one use into two.
        grants = [grant for grant in grants if not grant.id.endswith("-again")]
    grant = command_grant(grants, decision, command)
    if grant is None or not spend(grant):
        return decision
    if not command.startswith(API_PREFIX) and not grant.id.endswith("-again"):
        # A grant for a time opened the API for that time when it was given.
        if grant.once or grant.standing:
            open_api(grant, ONCE_API_SECONDS)
        if again and (grant.once or again != command):
            _write(grant._replace(id=f"{grant.id}-again", resource=again, once=True, standing=False), HANDOVER_SECONDS)
    return decision._replace(verdict=Verdict.ALLOW, reason=APPROVED, remedy="", cause=Cause.APPROVAL)


def _readable() -> Iterator[StoredGrant]:
    for path in files.listing(folder(), ".json"):
        with suppress(FileError):
            yield load(path)


def _write(grant: Grant, seconds: float | None) -> Grant:
    expires = None if seconds is None else time.time() + seconds
    files.write_atomic(_path(grant), json.dumps({"version": VERSION, "grant": grant._asdict(), "expires": expires}))
    return grant


def _path(grant: Grant) -> str:
    return os.path.join(folder(), f"{grant.id}.json")
