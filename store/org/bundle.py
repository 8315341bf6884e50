"""The bundle format: a line with the signature, then the JSON that it signs, byte for byte."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple, TypeVar

from ...policy.errors import SbxError
from ...policy.model import Policy
from .. import files
from ..policies.parse import check_once, parse_policy
from ..state_files import NewerVersionError
from .enrolment import Enrolment

T = TypeVar("T")

VERSION = 1
MAX_BYTES = 8 << 20
DEFAULT_POLL_SECONDS = 60
# The most that a maximum age or a poll interval may be.
MAX_DAYS = 3650

# Signed along with the JSON, so that a signature which the same key made for another purpose is of no use.
_OPENING = b"sbx-bundle %d " % VERSION


class PolicyText(NamedTuple):
    """A policy file as its author wrote it. `has_commands` spares the guard from parsing the others each time."""

    file: str
    text: str
    has_commands: bool


class Bundle(NamedTuple):
    """An organisation's policies, as one signed file that its machines fetch.

    `key` is the signer's public key. `serial` rises with each publish, so that an old bundle cannot replace a new one.
    `max_age` is in seconds from `issued_at`, and 0 means no limit.
    """

    organization: str
    key: str
    serial: int
    issued_at: int
    max_age: int
    poll_interval: int
    support_message: str
    policies: tuple[PolicyText, ...]

    @property
    def expires_at(self) -> float:
        return self.issued_at + self.max_age if self.max_age else float("inf")

    def parse_policies(self, *, commands_only: bool = False) -> tuple[Policy, ...]:
        if commands_only:
            # The user can write to the cache, so the rules themselves are always taken from the signed text.
            for place, one in enumerate(self.policies):
                check_once(one.text, one.file, "org", str(place))
        wanted = (one for one in self.policies if one.has_commands or not commands_only)
        return tuple(parse_policy(one.text, one.file, "org", commands_only=commands_only) for one in wanted)


def encode(bundle: Bundle, private_key_file: str) -> bytes:
    from . import keys as org_keys

    content = {**bundle._asdict(), "policies": [one._asdict() for one in bundle.policies]}
    body = json.dumps(content, indent=1).encode() + b"\n"
    data = _OPENING + org_keys.sign(private_key_file, _OPENING + body).hex().encode() + b"\n" + body
    _check_size(data)
    return data


def decode(data: bytes, enrolment: Enrolment | None = None, *, check_signature: bool = True) -> Bundle:
    """Read a bundle, which must be one that `enrolment` accepts, if that is given."""
    if newer := _newer_version(data):
        raise SbxError(f"the bundle has format {newer}, which only a newer release can read", "upgrade sbx-policy")
    _check_size(data)
    first_line, _, body = data.partition(b"\n")
    if not (found := re.fullmatch(re.escape(_OPENING) + rb"(?P<signature>[0-9a-f]{128})(?P<cr>\r?)", first_line)):
        raise SbxError("not a policy bundle", "use the file that sbx org publish wrote, unchanged")
    if found["cr"]:
        raise SbxError("the bundle's line endings were changed after it was signed", "copy it as a binary file")
    if enrolment and check_signature:
        from . import keys as org_keys

        signature = bytes.fromhex(found["signature"].decode())
        if not any(org_keys.verify(key, signature, _OPENING + body) for key in enrolment.keys):
            raise SbxError("bad signature", "check the public key; if it is right, the bundle was altered")
    bundle = _parse(body)
    if enrolment and bundle.key not in enrolment.keys:
        raise SbxError("the bundle was signed with another key")
    if enrolment and bundle.serial < enrolment.min_serial:
        raise SbxError(f"older serial {bundle.serial}, below the minimum {enrolment.min_serial}")
    return bundle


def read_file(path: str) -> bytes:
    """Enough of a file for `decode` to read it, or to know that it is too large."""
    with open(path, "rb") as file:
        return file.read(MAX_BYTES + 1)


def read_stored(path: str) -> bytes | None:
    """A bundle file that is ours to replace; None if there is none. One that is unreadable or newer is an error."""
    try:
        data = read_file(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise files.unreadable(path, error) from None
    if newer := _newer_version(data):
        raise NewerVersionError(path, newer, VERSION)
    return data


def _newer_version(data: bytes) -> int | None:
    """Nothing after the number is looked at, since a newer format may change all of it."""
    found = re.match(rb"sbx-bundle (\d{1,9})\s", data)
    return int(found[1]) if found and int(found[1]) > VERSION else None


def _check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise SbxError(f"the bundle is larger than the limit of {MAX_BYTES >> 20} MiB")


def _parse(body: bytes) -> Bundle:
    try:
        content = json.loads(body)
        return Bundle(
            _field(content, "organization", str),
            _field(content, "key", str),
            _field(content, "serial", int),
            _seconds(content, "issued_at", 1 << 36),
            _seconds(content, "max_age", MAX_DAYS * 86400),
            _seconds(content, "poll_interval", MAX_DAYS * 86400),
            _field(content, "support_message", str),
            tuple(
                PolicyText(_field(one, "file", str), _field(one, "text", str), _field(one, "has_commands", bool))
                for one in _field(content, "policies", list)
            ),
        )
    except (ValueError, TypeError, KeyError, RecursionError):
        raise SbxError("the bundle is broken", "publish it again") from None


def _seconds(content: Any, key: str, most: int) -> int:
    if not 0 <= (value := _field(content, key, int)) <= most:
        raise ValueError(key)
    return value


def _field(content: Any, key: str, kind: type[T]) -> T:
    if not isinstance(value := content[key], kind):
        raise TypeError(key)
    return value
