"""Java's trust stores: reading the certificates of a JKS or PKCS #12 file, and writing JKS, which every Java reads."""

from __future__ import annotations

import hashlib
import io
import struct
import warnings
from collections.abc import Mapping

# The password that every JDK's `cacerts` comes with. It guards against damage, and hides nothing.
_PASSWORD = "changeit"
_JKS_HEADER = b"\xfe\xed\xfe\xed\0\0\0\2"
_JKS_DIGEST_SALT = b"Mighty Aphrodite"
_KEY_ENTRY, _CERTIFICATE_ENTRY = 1, 2


def read_certificates(store: bytes) -> dict[bytes, bytes]:
    """The trusted certificates in DER, by alias. Keys are left out. Raises ValueError for any other format."""
    return _read_jks(store) if store.startswith(_JKS_HEADER) else _read_pkcs12(store)


def write_jks(certificates: Mapping[bytes, bytes]) -> bytes:
    entries = (
        struct.pack("!IH", _CERTIFICATE_ENTRY, len(alias))
        + alias
        + struct.pack("!QH5sI", 0, 5, b"X.509", len(der))
        + der
        for alias, der in certificates.items()
    )
    body = _JKS_HEADER + struct.pack("!I", len(certificates)) + b"".join(entries)
    digest = hashlib.sha1(_PASSWORD.encode("utf-16-be") + _JKS_DIGEST_SALT + body, usedforsecurity=False)
    return body + digest.digest()


def _read_jks(store: bytes) -> dict[bytes, bytes]:
    stream = io.BytesIO(store.removeprefix(_JKS_HEADER))

    def take(size: int) -> bytes:
        if len(data := stream.read(size)) != size:
            raise ValueError("the keystore is cut short")
        return data

    def number(width: int) -> int:
        return int.from_bytes(take(width))

    def certificate() -> bytes:
        _certificate_type = take(number(2))
        return take(number(4))

    found = {}
    for _ in range(number(4)):
        tag, alias, _created = number(4), take(number(2)), number(8)
        if tag == _CERTIFICATE_ENTRY:
            found[alias] = certificate()
        elif tag == _KEY_ENTRY:
            _key = take(number(4))
            _chain = [certificate() for _ in range(number(4))]
        else:
            raise ValueError("the keystore has an unknown kind of entry")
    return found


def _read_pkcs12(store: bytes) -> dict[bytes, bytes]:
    from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

    # Some public roots have a serial number of zero, of which the library warns.
    with warnings.catch_warnings(action="ignore"):
        try:
            content = pkcs12.load_pkcs12(store, None)
        except ValueError:
            content = pkcs12.load_pkcs12(store, _PASSWORD.encode())
    return {
        entry.friendly_name or b"root %d" % position: entry.certificate.public_bytes(Encoding.DER)
        for position, entry in enumerate(content.additional_certs)
    }
