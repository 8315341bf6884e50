"""Joining, leaving and pulling. A bundle replaces the stored one only after it has passed every check."""

from __future__ import annotations

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, Literal, NamedTuple

import tomlkit

from ...policy.errors import SbxError
from .. import files, rule_changes
from ..daemon.outbound import USUAL_ROUTE, OutboundRoute
from ..policies import daemon_loading
from ..state_files import MalformedError, NewerVersionError, StateFormat, field
from ..toml_reader import FileError, PassingFileError
from . import bundle as org_bundle
from . import enrolment as org_enrolment
from . import fetch as org_fetch
from . import large_policies
from . import state as org_state
from .bundle import UPGRADE, Bundle
from .enrolment import Enrolment

VERSION = 1
# The longest that a pull may take: the fetch, and then checking a million rules on a busy machine.
PULL_SECONDS = org_fetch.TIMEOUT_SECONDS + 180
_RECORD_FORMAT = StateFormat("record of the last pull", VERSION)


class _Record(NamedTuple):
    """How the last pull went. `synced_at` is the time of the last one that succeeded."""

    synced_at: float = 0.0
    error: str = ""
    etag: str = ""


class SyncStatus(NamedTuple):
    """How this machine stands with its organisation, as `sbx org status` shows it.

    `FAILED` keeps the last good policy; `STALE` and `UNRESOLVED` refuse everything. Times of 0 mean never.
    """

    state: Literal["OK", "FAILED", "STALE", "UNRESOLVED"]
    message: str = ""
    organization: str = org_state.UNNAMED
    url: str = ""
    machine: bool = False
    serial: int = 0
    synced_at: float = 0.0
    expires_at: float = 0.0
    poll_interval: int = org_bundle.DEFAULT_POLL_SECONDS

    @property
    def ok(self) -> bool:
        return self.state == "OK"

    @property
    def sync(self) -> str:
        """As in `OK, last synced 09:02:11`."""
        moment = time.localtime(self.synced_at)
        is_today = time.strftime("%F", moment) == time.strftime("%F")
        layout = "%H:%M:%S" if is_today else "%H:%M:%S %d-%b"
        when = f"last synced {time.strftime(layout, moment)}" if self.synced_at else "never synced"
        return f"{self.state} ({self.message}), {when}" if self.message else f"{self.state}, {when}"

    def __str__(self) -> str:
        return f"Managed by {self.organization} | Sync: {self.sync}"

    def as_json(self) -> dict[str, object]:
        return {
            "active": True,
            "organization": self.organization,
            "url": self.url,
            "enrolment": "machine" if self.machine else "user",
            "serial": self.serial or None,
            "last_synced_status": self.state.lower(),
            "last_synced_message": self.message,
            "last_synced_at": _utc(self.synced_at),
            "expires_at": _utc(self.expires_at),
        }


def status() -> SyncStatus | None:
    """The state of governance, read from disk. None if this machine is not enrolled."""
    try:
        enrolment = org_enrolment.load()
    except SbxError as error:
        return SyncStatus("UNRESOLVED", str(error), machine=files.stamp(org_enrolment.MACHINE_FILE) is not None)
    if enrolment is None:
        return None
    record = _read_record()
    try:
        bundle = _stored(enrolment)
    except SbxError as error:
        bundle, record = None, record._replace(error=str(error))
    known = SyncStatus("FAILED" if record.error else "OK", record.error)._replace(
        url=org_fetch.shown(enrolment.url), machine=enrolment.machine, synced_at=record.synced_at
    )
    if bundle is None:
        return known._replace(state="UNRESOLVED", message=record.error or "no usable bundle is stored")
    if time.time() >= bundle.expires_at:
        known = known._replace(state="STALE", message=record.error or "the bundle is past its maximum age")
    return known._replace(
        organization=bundle.organization,
        serial=bundle.serial,
        expires_at=bundle.expires_at if bundle.max_age else 0.0,
        poll_interval=bundle.poll_interval,
    )


def join(enrolment: Enrolment) -> Bundle:
    """Enrol, but only once a good bundle is in hand, so that a typing mistake cannot lock the machine."""
    if not enrolment.machine:
        _refuse_if_machine_enrolled()
        if (current := org_enrolment.load()) and not set(current.keys) & set(enrolment.keys):
            raise SbxError("this machine already follows an organisation with another key", "sbx org leave")
    fetched = org_fetch.fetch(enrolment.url, "", USUAL_ROUTE)
    assert fetched.data is not None
    with files.locked(org_enrolment.folder()):
        _refuse_if_newer(org_enrolment.MACHINE_FILE if enrolment.machine else org_enrolment.user_file())
        stored = _stored(enrolment)
        bundle = _check(fetched.data, enrolment, stored)
        if time.time() >= bundle.expires_at:
            raise stale(bundle.organization, "everything would be refused")
        # No user of the machine can then go back to a bundle from before it was enrolled.
        with _as_root() if enrolment.machine else nullcontext():
            _write_enrolment(enrolment._replace(min_serial=bundle.serial) if enrolment.machine else enrolment)
        _store(fetched.data, bundle, stored)
        _write_record(_Record(time.time(), "", fetched.etag))
    wait_until_held()
    return bundle


def wait_until_held() -> None:
    """A running daemon goes on with the previous bundle while it reads a large one."""
    if files.is_large(files.stamp(org_enrolment.bundle_file())):
        daemon_loading.wait_for_change(org_enrolment.bundle_file())
    rule_changes.announce()


def leave(*, machine: bool = False) -> bool:
    """End the user's enrolment, or the machine's. False if there was none."""
    if not machine:
        _refuse_if_machine_enrolled()
    path = org_enrolment.MACHINE_FILE if machine else org_enrolment.user_file()
    with files.locked(org_enrolment.folder()):
        if not files.exists(path):
            return False
        _refuse_if_newer(path)
        with _as_root() if machine else nullcontext():
            os.unlink(path)
        for leftover in (org_enrolment.bundle_file(), _record_file()):
            with suppress(FileNotFoundError):
                os.unlink(leftover)
        large_policies.keep_only(())
    rule_changes.announce()
    return True


def pull(route: OutboundRoute = USUAL_ROUTE, *, conditional: bool = False) -> Bundle | None:
    """Fetch the bundle now, and give the one in force; None if not enrolled. A failure is recorded and raised."""
    if (enrolment := org_enrolment.load()) is None:
        return None
    before = _stored(enrolment)
    try:
        fetched = org_fetch.fetch(enrolment.url, _read_record().etag if conditional and before else "", route)
        with files.locked(org_enrolment.folder()):
            if org_enrolment.load() != enrolment:
                return None
            if fetched.data is None:
                bundle = before
            else:
                bundle = _check(fetched.data, enrolment, before)
                # While this fetch ran, another may have stored something newer.
                if (stored := _stored(enrolment)) and stored.serial > bundle.serial:
                    return stored
                _store(fetched.data, bundle, stored)
            _write_record(_Record(time.time(), "", fetched.etag))
            return bundle
    except SbxError as error:
        with files.locked(org_enrolment.folder()):
            if org_enrolment.load() == enrolment:
                _write_record(_Record(_read_record().synced_at, cause_of(error)))
        raise


def cause_of(error: SbxError) -> str:
    """Why a pull failed, for a place that shows no remedy. The machine's owner must still hear of an upgrade."""
    return f"{error}; {UPGRADE}" if error.remedy == UPGRADE else str(error)


def stale(organization: str, effect: str) -> SbxError:
    message = f"the bundle is stale: it is past its maximum age, so {effect}"
    return SbxError(message, f"check this machine's clock, or ask {organization} to publish again")


@contextmanager
def _as_root() -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise SbxError(f"only root can change {org_enrolment.MACHINE_FILE}", "run it with sudo") from None


def _check(data: bytes, enrolment: Enrolment, stored: Bundle | None) -> Bundle:
    bundle = org_bundle.decode(data, enrolment)
    if bundle == stored:
        return bundle
    if stored and bundle.serial <= stored.serial:
        raise SbxError(f"older serial {bundle.serial}; this machine already has {stored.serial}", "publish it again")
    try:
        bundle.parse_policies(lambda: io.BytesIO(data))
    except PassingFileError:
        raise
    except FileError as error:
        # The release that signed the bundle had checked its policies, so it knows something that this one does not.
        raise SbxError(f"the bundle needs a newer release ({error})", UPGRADE) from None
    return bundle


def _stored(enrolment: Enrolment) -> Bundle | None:
    """The bundle in force; None if it is missing or invalid, so that any good one may replace it.

    One that cannot be read is an error. Its serial is unknown, so replacing it might go back to an older policy.
    """
    try:
        return org_bundle.load_stored(org_enrolment.bundle_file(), enrolment)
    except FileError:
        raise
    except SbxError:
        return None


def _store(data: bytes, bundle: Bundle, stored: Bundle | None) -> None:
    """Writing the same bundle again would make the daemon rebuild its engine for nothing."""
    if bundle != stored:
        files.write_atomic(org_enrolment.bundle_file(), data)
        large_policies.keep_only([one.table for one in bundle.policies])
        rule_changes.announce()


def _refuse_if_newer(enrolment_file: str) -> None:
    """Joining and leaving change three files, so all are checked before any is touched."""
    org_enrolment.refuse_if_newer(enrolment_file)
    org_bundle.refuse_if_newer(org_enrolment.bundle_file())
    _RECORD_FORMAT.refuse_if_newer(_record_file())


def _refuse_if_machine_enrolled() -> None:
    if files.exists(org_enrolment.MACHINE_FILE):
        raise SbxError(
            f"an administrator enrolled this machine, in {org_enrolment.MACHINE_FILE}",
            "ask them; root can run: sbx org leave --machine",
        )


def _write_enrolment(enrolment: Enrolment) -> None:
    content = {"version": org_enrolment.VERSION, "url": enrolment.url, "keys": list(enrolment.keys)}
    if not enrolment.machine:
        files.write_atomic(org_enrolment.user_file(), tomlkit.dumps(content))
        return
    # Every user must be able to read it, whatever root's umask is.
    folder = os.path.dirname(org_enrolment.MACHINE_FILE)
    os.makedirs(folder, exist_ok=True)
    os.chmod(folder, 0o755)
    files.write_atomic(org_enrolment.MACHINE_FILE, tomlkit.dumps({**content, "min_serial": enrolment.min_serial}))
    os.chmod(org_enrolment.MACHINE_FILE, 0o644)


def _record_file() -> str:
    return os.path.join(org_enrolment.folder(), "sync.json")


def _read_record() -> _Record:
    """Trouble with this file is shown as a failed pull. It must not keep a pull from storing a stricter bundle."""
    try:
        return _RECORD_FORMAT.load_if_present(_record_file(), _to_record) or _Record()
    except MalformedError:
        return _Record()
    except NewerVersionError as error:
        return _Record(error=f"{error}; {error.remedy}")
    except SbxError as error:
        return _Record(error=str(error))


def _to_record(stored: dict[str, Any]) -> _Record:
    return _Record(field(stored, "synced_at", float), field(stored, "error", str), field(stored, "etag", str))


def _write_record(record: _Record) -> None:
    _RECORD_FORMAT.save(_record_file(), record._asdict())


def _utc(moment: float) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment)) if moment else None
