"""The bundle format: a line with the signature, then the JSON that it signs, byte for byte.

A bundle that would pass `MAX_BYTES` is written as a *large bundle*. Its JSON is one line, and the texts of its large
policies follow that line, each vouched for by a digest in the JSON. So the guard can check the signature and take the
command rules without reading a list.
"""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO, NamedTuple, TypeVar

from ...policy.errors import SbxError
from ...policy.model import Policy
from .. import files
from ..policies.parse import check_once, parse_policy, policy_of
from ..state_files import NewerVersionError
from ..toml_reader import Table
from .enrolment import Enrolment
from .first_release import NOTICE_FILE, NOTICE_TEXT

T = TypeVar("T")

VERSION = 1
MAX_BYTES = 8 << 20
MAX_LARGE_BYTES = 128 << 20
DEFAULT_POLL_SECONDS = 60
# The most that a maximum age or a poll interval may be.
MAX_DAYS = 3650
UPGRADE = "upgrade sbx-policy"

# Signed along with the JSON, so that a signature which the same key made for another purpose is of no use.
_OPENING = b"sbx-bundle %d " % VERSION
_LARGE_OPENING = b"sbx-large-bundle %d " % VERSION
_READ_BYTES = 1 << 20


class PolicyText(NamedTuple):
    """A policy file as its author wrote it. `has_commands` spares the guard from parsing the others each time.

    A large policy also has its `outline`, which is all its values but the network rules, and the digest of their packed
    `table`. In a large bundle its `text` is empty, and stands after the JSON as `size` bytes with the digest `sha256`.
    """

    file: str
    text: str
    has_commands: bool
    outline: dict[str, Any] | None = None
    table: str = ""
    size: int = 0
    sha256: str = ""


_NOTICE = PolicyText(NOTICE_FILE, NOTICE_TEXT, has_commands=True)


class Bundle(NamedTuple):
    """An organisation's policies, as one signed file that its machines fetch.

    `key` is the signer's public key. `serial` rises with each publish, so that an old bundle cannot replace a new one.
    `max_age` is in seconds from `issued_at`, and 0 means no limit. With `beyond_first_release`, the file opens with a
    notice for that release, which is not among `policies`.
    """

    organization: str
    key: str
    serial: int
    issued_at: int
    max_age: int
    poll_interval: int
    support_message: str
    policies: tuple[PolicyText, ...]
    beyond_first_release: bool = False

    @property
    def expires_at(self) -> float:
        return self.issued_at + self.max_age if self.max_age else float("inf")

    def parse_policies(
        self, opener: Callable[[], BinaryIO] = io.BytesIO, *, commands_only: bool = False, whole: bool = True
    ) -> tuple[Policy, ...]:
        """`opener` opens the bundle's file, if it is a large one. Unless `whole`, a list is read when it is needed."""
        if commands_only:
            return tuple(filter(None, map(_command_rules, self.policies, range(len(self.policies)))))
        return tuple(self._policy(one, opener, whole) for one in self.policies)

    def _policy(self, one: PolicyText, opener: Callable[[], BinaryIO], whole: bool) -> Policy:
        if one.outline is None and len(one.text) < files.LARGE_BYTES:
            return parse_policy(one.text, one.file, "org")
        from ..policies.list_cache import Checked
        from . import large_policies

        signed = None if one.outline is None else Checked("", None, one.outline, one.table)
        return large_policies.load(one.file, signed, partial(self._text, one, opener), whole=whole)

    def _text(self, wanted: PolicyText, opener: Callable[[], BinaryIO]) -> Iterator[bytes]:
        if not wanted.size:
            yield wanted.text.encode(errors="replace")
            return
        with opener() as file:
            _signed_part(file)
            file.seek(sum(one.size for one in self.policies[: self.policies.index(wanted)]), os.SEEK_CUR)
            yield from _checked_text(wanted, file)


def _command_rules(one: PolicyText, place: int) -> Policy | None:
    if one.outline is not None:
        return policy_of(Table(one.outline, one.file, ""), "org", commands_only=True)
    # The user can write to the cache, so the rules themselves are always taken from the signed text.
    check_once(one.text, one.file, "org", str(place))
    return parse_policy(one.text, one.file, "org", commands_only=True) if one.has_commands else None


def encode(bundle: Bundle, private_key_file: str) -> bytes:
    """Every release reads a bundle of up to `MAX_BYTES`, so only one that does not fit is made a large one."""
    import hashlib

    if len(data := _signed(_OPENING, bundle, private_key_file, indent=1)) <= MAX_BYTES:
        return data
    texts = [one.text.encode() if one.table else b"" for one in bundle.policies]
    policies = tuple(
        one._replace(text="", size=len(text), sha256=hashlib.sha256(text).hexdigest()) if text else one
        for one, text in zip(bundle.policies, texts, strict=True)
    )
    data = b"".join([_signed(_LARGE_OPENING, bundle._replace(policies=policies), private_key_file), *texts])
    _check_size(data)
    _check_signed_size(_signed_part(io.BytesIO(data)))
    return data


def _signed(opening: bytes, bundle: Bundle, private_key_file: str, indent: int | None = None) -> bytes:
    from . import keys as org_keys

    content = bundle._asdict()
    policies = [
        {key: value for key, value in one._asdict().items() if value != one._field_defaults.get(key, ...)}
        for one in ((_NOTICE, *bundle.policies) if content.pop("beyond_first_release") else bundle.policies)
    ]
    body = json.dumps({**content, "policies": policies}, indent=indent).encode() + b"\n"
    return opening + org_keys.sign(private_key_file, opening + body).hex().encode() + b"\n" + body


def decode(data: bytes, enrolment: Enrolment | None = None) -> Bundle:
    """Read a bundle, which must be one that `enrolment` accepts, if that is given."""
    if newer := _newer_version(data):
        raise SbxError(f"the bundle has format {newer}, which only a newer release can read", UPGRADE)
    _check_size(data)
    file = io.BytesIO(data)
    bundle = _decode_signed(_signed_part(file), enrolment, check_signature=True)
    _check_texts(bundle, file)
    return bundle


def load_stored(path: str, enrolment: Enrolment, *, for_guard: bool = False) -> Bundle | None:
    """A bundle file that is ours to replace; None if there is none. One that is unreadable or newer is a `FileError`.

    The user can write to the stored copy, so its signature is checked again. The guard is spared that when the user
    enrolled, since whoever can alter the copy can then just as well leave. It never reads a large bundle's lists.
    """
    try:
        with open(path, "rb") as file:
            signed = _signed_part(file)
            if newer := _newer_version(signed):
                raise NewerVersionError(path, newer, VERSION)
            bundle = _decode_signed(signed, enrolment, check_signature=enrolment.machine or not for_guard)
            if not for_guard:
                _check_texts(bundle, file)
            elif os.fstat(file.fileno()).st_size != len(signed) + sum(one.size for one in bundle.policies):
                raise _bad_signature()
            return bundle
    except FileNotFoundError:
        return None
    except OSError as error:
        raise files.unreadable(path, error) from None


def refuse_if_newer(path: str) -> None:
    """Raise if a bundle file is of a newer format, or cannot be read to tell."""
    try:
        with open(path, "rb") as file:
            if newer := _newer_version(file.read(100)):
                raise NewerVersionError(path, newer, VERSION)
    except FileNotFoundError:
        return
    except OSError as error:
        raise files.unreadable(path, error) from None


def _signed_part(file: BinaryIO) -> bytes:
    """The first line and the JSON, or enough of them to know that they are too large."""
    first_line = file.readline(1000)
    return first_line + (file.readline if first_line.startswith(_LARGE_OPENING) else file.read)(MAX_BYTES)


def _check_texts(bundle: Bundle, file: BinaryIO) -> None:
    """Check all that follows the signed part."""
    for one in bundle.policies:
        for _ in _checked_text(one, file) if one.size else ():
            pass
    if file.read(1):
        raise _bad_signature()


def _checked_text(one: PolicyText, file: BinaryIO) -> Iterator[bytes]:
    """A policy's text, in parts. It raises at the end if the text is not the signed one."""
    import hashlib

    digest = hashlib.sha256()
    for left in range(one.size, 0, -_READ_BYTES):
        digest.update(part := file.read(min(left, _READ_BYTES)))
        yield part
    if digest.hexdigest() != one.sha256:
        raise _bad_signature()


def _bad_signature() -> SbxError:
    return SbxError("bad signature", "check the public key; if it is right, the bundle was altered")


def _decode_signed(data: bytes, enrolment: Enrolment | None, *, check_signature: bool) -> Bundle:
    _check_signed_size(data)
    opening = _LARGE_OPENING if data.startswith(_LARGE_OPENING) else _OPENING
    first_line, _, body = data.partition(b"\n")
    if not (found := re.fullmatch(re.escape(opening) + rb"(?P<signature>[0-9a-f]{128})(?P<cr>\r?)", first_line)):
        raise SbxError("not a policy bundle", "use the file that sbx org publish wrote, unchanged")
    if found["cr"]:
        raise SbxError("the bundle's line endings were changed after it was signed", "copy it as a binary file")
    if enrolment and check_signature:
        from . import keys as org_keys

        signature = bytes.fromhex(found["signature"].decode())
        if not any(org_keys.verify(key, signature, opening + body) for key in enrolment.keys):
            raise _bad_signature()
    bundle = _parse(body)
    if enrolment and bundle.key not in enrolment.keys:
        raise SbxError("the bundle was signed with another key")
    if enrolment and bundle.serial < enrolment.min_serial:
        raise SbxError(f"older serial {bundle.serial}, below the minimum {enrolment.min_serial}")
    return bundle


def open_file(path: str) -> BinaryIO:
    return open(path, "rb")


def read_file(path: str) -> bytes:
    """Enough of a file for `decode` to read it, or to know that it is too large."""
    with open(path, "rb") as file:
        return file.read(size_limit(file.peek(100)) + 1)


def size_limit(beginning: bytes) -> int:
    return MAX_LARGE_BYTES if beginning.startswith(_LARGE_OPENING) else MAX_BYTES


def _newer_version(data: bytes) -> int | None:
    """Nothing after the number is looked at, since a newer format may change all of it."""
    found = re.match(rb"sbx-(?:large-)?bundle (\d{1,9})\s", data)
    return int(found[1]) if found and int(found[1]) > VERSION else None


def _check_size(data: bytes) -> None:
    if len(data) > (limit := size_limit(data)):
        raise SbxError(f"the bundle is larger than the limit of {limit >> 20} MiB")


def _check_signed_size(signed: bytes) -> None:
    if len(signed) > MAX_BYTES:
        raise SbxError(f"apart from its lists of hosts, the bundle is larger than the limit of {MAX_BYTES >> 20} MiB")


def _parse(body: bytes) -> Bundle:
    try:
        content = json.loads(body)
        policies = tuple(map(_policy_text, _field(content, "policies", list)))
        return Bundle(
            _field(content, "organization", str),
            _field(content, "key", str),
            _field(content, "serial", int),
            _seconds(content, "issued_at", 1 << 36),
            _seconds(content, "max_age", MAX_DAYS * 86400),
            _seconds(content, "poll_interval", MAX_DAYS * 86400),
            _field(content, "support_message", str),
            tuple(one for one in policies if one != _NOTICE),
            _NOTICE in policies,
        )
    except (ValueError, TypeError, KeyError, RecursionError):
        raise SbxError("the bundle is broken", "publish it again") from None


def _policy_text(content: Any) -> PolicyText:
    one = PolicyText(_field(content, "file", str), _field(content, "text", str), _field(content, "has_commands", bool))
    if "table" in content:
        one = one._replace(outline=_field(content, "outline", dict), table=_field(content, "table", str))
        # It becomes the name of a file.
        if not re.fullmatch("[0-9a-f]{64}", one.table):
            raise ValueError("table")
    if "size" in content:
        one = one._replace(size=_field(content, "size", int), sha256=_field(content, "sha256", str))
        if not one.table or not 0 < one.size <= MAX_LARGE_BYTES:
            raise ValueError("size")
    return one


def _seconds(content: Any, key: str, most: int) -> int:
    if not 0 <= (value := _field(content, key, int)) <= most:
        raise ValueError(key)
    return value


def _field(content: Any, key: str, kind: type[T]) -> T:
    if not isinstance(value := content[key], kind):
        raise TypeError(key)
    return value
