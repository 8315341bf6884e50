"""Refusing a server whose certificate chain holds a compromised public key. Revocation is not checked otherwise."""

from __future__ import annotations

import hashlib
import re
import ssl
from functools import cache, lru_cache
from typing import Any

from . import files, paths
from .toml_reader import read_toml

LIST_FILE = paths.shipped("blocked-keys.toml")


class BlockedKeyError(ssl.SSLCertVerificationError):
    """The failure of a handshake with a server whose chain holds a blocked key."""

    def __init__(self, cause: str) -> None:
        super().__init__(ssl.SSL_ERROR_SSL, cause)
        self.verify_message = cause


@lru_cache(maxsize=1000)
def objection_to(certificate: bytes) -> str:
    """Why no chain may hold this DER certificate, or nothing."""
    # pyOpenSSL is slow to import. Unlike `cryptography`, it reads every kind of key that a handshake can verify.
    from OpenSSL import crypto

    key = crypto.load_certificate(crypto.FILETYPE_ASN1, certificate).get_pubkey()
    name = names_by_fingerprint().get(hashlib.sha256(crypto.dump_publickey(crypto.FILETYPE_ASN1, key)).hexdigest())
    return f"the certificate chain holds a compromised key, that of {name}" if name else ""


def enforce_on(context: ssl.SSLContext) -> ssl.SSLContext:
    """Make each handshake of a client's context raise `BlockedKeyError` for such a chain, before any data is sent."""
    context.sslsocket_class, context.sslobject_class = _CheckedSocket, _CheckedObject
    return context


@cache
def names_by_fingerprint() -> dict[str, str]:
    names = {}
    for entry in read_toml(files.read_text(LIST_FILE), LIST_FILE).tables("keys"):
        entry.only("name", "sha256")
        fingerprint = entry.text("sha256").replace(":", "").lower()
        if not re.fullmatch(r"[0-9a-f]{64}", fingerprint):
            raise entry.error("sha256", "a fingerprint must be 64 hexadecimal digits")
        names[fingerprint] = entry.text("name") or fingerprint
    return names


class _CheckedSocket(ssl.SSLSocket):
    """A TLS socket that checks the server's chain at the end of its handshake."""

    def do_handshake(self, block: bool = False) -> None:
        super().do_handshake(block)
        _check_chain(self)


class _CheckedObject(ssl.SSLObject):
    """The same for TLS without a socket of its own, as inside the tunnel of an HTTPS proxy."""

    def do_handshake(self) -> None:
        super().do_handshake()
        _check_chain(self)


def _check_chain(connection: Any) -> None:
    # The method has a public name only from Python 3.13.
    for certificate in connection._sslobj.get_verified_chain():
        if cause := objection_to(ssl.PEM_cert_to_DER_cert(certificate.public_bytes())):
            raise BlockedKeyError(cause)
