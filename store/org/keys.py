"""An organisation's Ed25519 keys. Slow to import, so only code that signs or verifies does."""

from __future__ import annotations

import os

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ...policy.errors import SbxError
from .. import files
from ..toml_reader import FileError
from .enrolment import KEY_PREFIX


def generate(path: str) -> None:
    """Write a new private key as PKCS #8, never over a file that is there."""
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    pem = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    files.make_private(os.path.dirname(os.path.abspath(path)))
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise SbxError(f"{path} already exists, and may be a key that machines trust", "name another file") from None
    with open(descriptor, "wb") as file:
        file.write(pem)


def public_key(path: str) -> str:
    return KEY_PREFIX + _load(path).public_key().public_bytes_raw().hex()


def sign(path: str, message: bytes) -> bytes:
    return _load(path).sign(message)


def verify(key: str, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key.removeprefix(KEY_PREFIX))).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def _load(path: str) -> Ed25519PrivateKey:
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    if path.startswith((KEY_PREFIX, "-----BEGIN")):
        raise SbxError("--key takes the path of the private key's file, not a key", "give the file that keygen wrote")
    try:
        key = load_pem_private_key(files.read_text(path).encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise FileError(path, 0, "not an unencrypted Ed25519 private key", "give the file that sbx org keygen wrote")
    return key
