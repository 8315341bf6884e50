"""Which organisation this machine follows: an administrator's file if there is one, else the user's own."""

import os
from contextlib import suppress
from typing import NamedTuple

from ...policy.errors import SbxError
from .. import files, paths
from ..state_files import NewerVersionError
from ..toml_reader import FileError, Table, read_toml

VERSION = 1
# No variable moves this file, or a user could leave by setting it.
MACHINE_FILE = "/etc/sbx-policy/org.toml"

KEY_PREFIX = "ed25519:"


class Enrolment(NamedTuple):
    """Where an organisation's bundle is fetched from, and which bundles are accepted.

    A bundle must be signed with one of `keys`, and have a serial of at least `min_serial`. `machine` is true when an
    administrator enrolled the whole machine.
    """

    url: str
    keys: tuple[str, ...]
    min_serial: int = 0
    machine: bool = False


def folder() -> str:
    return paths.state_path("org")


def user_file() -> str:
    return os.path.join(folder(), "enrolment.toml")


def bundle_file() -> str:
    """The last good bundle, exactly as it was served."""
    return os.path.join(folder(), "bundle")


def load() -> Enrolment | None:
    path = next((path for path in (MACHINE_FILE, user_file()) if files.exists(path)), None)
    if path is None:
        return None
    table = read_toml(files.read_text(path), path)
    _refuse_newer(table)
    table.only("version", "url", "keys", "min_serial")
    version = table.values.get("version", VERSION)
    if version != VERSION or isinstance(version, bool):
        raise table.error("version", "this version is not supported", "write version = 1")
    min_serial = table.values.get("min_serial", 0)
    if type(min_serial) is not int:
        raise table.error("min_serial", '"min_serial" must be a whole number')
    if not (keys := table.each("keys", parse_key)):
        raise table.error("keys", '"keys" is empty', "add the key that sbx org keygen printed")
    return Enrolment(table.text("url"), keys, min_serial, path == MACHINE_FILE)


def refuse_if_newer(path: str) -> None:
    """Call this before replacing or deleting an enrolment file. One that is merely malformed may go."""
    if not files.exists(path):
        return
    table = None
    with suppress(files.NotTextError):
        text = files.read_text(path)
        with suppress(FileError):
            table = read_toml(text, path)
    if table:
        _refuse_newer(table)


def _refuse_newer(table: Table) -> None:
    version = table.values.get("version")
    if type(version) is int and version > VERSION:
        raise NewerVersionError(table.file, version, VERSION)


def parse_key(text: str) -> str:
    """A public key in normal form. The text is never quoted back, as it may be the private key by mistake."""
    digits = text.strip().lower().removeprefix(KEY_PREFIX)
    if len(digits) != 64 or digits.strip("0123456789abcdef"):
        remedy = f"give the line that sbx org keygen printed: {KEY_PREFIX} and 64 hexadecimal digits"
        if text.endswith(".pub"):
            remedy = 'give the key itself, as in --key "$(cat FILE)"'
        raise SbxError("that is not a public key", remedy)
    return KEY_PREFIX + digits
