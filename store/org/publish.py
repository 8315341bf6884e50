"""Turning an administrator's policy files into a signed bundle."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from ...policy.errors import SbxError
from ...policy.model import Policy
from .. import files
from ..policies import large_files, list_packing
from ..policies.parse import parse_policy
from ..toml_reader import FileError, read_toml
from . import bundle as org_bundle
from . import first_release
from . import keys as org_keys
from .bundle import Bundle, PolicyText
from .enrolment import Enrolment

MAX_NAME = 64
MAX_SUPPORT_MESSAGE = 500


def read_policies(paths: Sequence[str]) -> list[tuple[Policy, PolicyText]]:
    """Each file's policy and text. Any mistake stops the lot."""
    found: dict[str, tuple[Policy, PolicyText]] = {}
    for path in paths:
        policy, text = _read_policy(path)
        earlier, _ = found.setdefault(policy.name, (policy, text))
        if not os.path.samefile(earlier.file, path):
            raise SbxError(f'{earlier.file} and {path} are both named "{policy.name}"', "give each a name of its own")
    naming = {policy.approval_endpoint: policy.file for policy, _ in found.values() if policy.approval_endpoint}
    if len(naming) > 1:
        raise SbxError(f"{' and '.join(naming.values())} differ in [approvals]", "keep that table in one file")
    return list(found.values())


def _concerns_guard(policy: Policy) -> bool:
    return bool(policy.commands or policy.approval_endpoint)


def _read_policy(path: str) -> tuple[Policy, PolicyText]:
    text, name = files.read_text(path), os.path.basename(path)
    if len(text) < files.LARGE_BYTES:
        policy = parse_policy(text, path, "org")
        return policy, PolicyText(name, text, _concerns_guard(policy))
    packed = list_packing.pack_text(text, path, "org")
    policy = large_files.policy(packed, path, "org")
    return policy, PolicyText(name, text, _concerns_guard(policy), packed.checked.outline, packed.checked.table)


def publish(
    policies: Sequence[tuple[Policy, PolicyText]],
    *,
    name: str,
    key_file: str,
    out: str,
    support_message: str,
    max_age: int,
    poll_interval: int,
) -> Bundle:
    name, support_message = name.strip(), " ".join(support_message.split())
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise SbxError(f"the organisation's name must be 1 to {MAX_NAME} printable characters")
    if len(support_message) > MAX_SUPPORT_MESSAGE:
        raise SbxError(f"the support message is longer than the limit of {MAX_SUPPORT_MESSAGE} characters")
    if out.endswith(os.sep) or os.path.isdir(out or "."):
        raise SbxError("--out names a folder, and the bundle is one file", f"--out {os.path.join(out, 'org.bundle')}")
    texts = tuple(text for _, text in policies)
    key = org_keys.public_key(key_file)
    inputs = (key_file, *(one.file for one, _ in policies))
    if os.path.exists(out) and any(os.path.samefile(out, path) for path in inputs):
        raise SbxError(f"the bundle would overwrite {out}, which it is made from", "name another file with --out")
    # The clock makes serials rise even when each bundle is built in a fresh checkout, with no earlier one at hand.
    serial = max(time.time_ns() // 1_000_000, _serial_at(out, key) + 1)
    bundle = Bundle(name, key, serial, int(time.time()), max_age, poll_interval, support_message, texts)
    bundle = bundle._replace(beyond_first_release=bool(beyond_first_release(texts)))
    data = org_bundle.encode(bundle, key_file)
    os.makedirs(os.path.dirname(os.path.abspath(out)), exist_ok=True)
    files.write_atomic(out, data, 0o644)
    return bundle


def beyond_first_release(texts: Sequence[PolicyText]) -> list[str]:
    """The keys and values in these policies that the first release cannot read."""
    parsed = (read_toml(one.text, one.file).values if one.outline is None else one.outline for one in texts)
    return sorted({word for values in parsed for word in first_release.unknown_in(values)})


def _serial_at(path: str, key: str) -> int:
    """The serial of the bundle that is about to be replaced, if this key signed it."""
    try:
        earlier = org_bundle.load_stored(path, Enrolment("", (key,)))
    except FileError:
        raise
    except SbxError:
        return 0
    return earlier.serial if earlier else 0
