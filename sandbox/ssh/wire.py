"""The data types of ssh's protocols (RFC 4251, section 5), and checking a server's signature."""

from __future__ import annotations

import base64

# A key as files have it.
BASE64 = r"(?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"

_CERTIFICATE_SUFFIX = b"-cert-v01@openssh.com"


class MalformedError(ValueError):
    """A message that is cut short, or goes on past its end."""


class Reader:
    """A message that is read from its start."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> bytes:
        if self._at + size > len(self._data):
            raise MalformedError
        self._at += size
        return self._data[self._at - size : self._at]

    def byte(self) -> int:
        return self.take(1)[0]

    def number(self) -> int:
        return int.from_bytes(self.take(4))

    def string(self) -> bytes:
        return self.take(self.number())

    def end(self) -> None:
        if self._at != len(self._data):
            raise MalformedError


def string(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def key_line(key: bytes) -> bytes:
    """A public key as a `.pub` file has it."""
    return Reader(key).string() + b" " + base64.b64encode(key)


def is_certificate(key: bytes) -> bool:
    return Reader(key).string().endswith(_CERTIFICATE_SUFFIX)


def is_signed_by(key: bytes, signature: bytes, data: bytes) -> bool:
    """Whether an Ed25519, ECDSA or RSA key, or the key in a certificate, signed the data. SHA-1 is not accepted."""
    # Only a run with an ssh agent needs these, and they are slow to load.
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

    rsa_hashes = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512()}
    curve_hashes = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}
    try:
        loaded = serialization.load_ssh_public_identity(key_line(key))
        public = loaded.public_key() if isinstance(loaded, serialization.SSHCertificate) else loaded
        parts = Reader(signature)
        algorithm, value = parts.string(), parts.string()
        if isinstance(public, ed25519.Ed25519PublicKey):
            public.verify(value, data)
        elif isinstance(public, ec.EllipticCurvePublicKey):
            pair = Reader(value)
            encoded = utils.encode_dss_signature(int.from_bytes(pair.string()), int.from_bytes(pair.string()))
            public.verify(encoded, data, ec.ECDSA(curve_hashes[public.curve.key_size]))
        elif isinstance(public, rsa.RSAPublicKey) and algorithm in rsa_hashes:
            public.verify(value, data, padding.PKCS1v15(), rsa_hashes[algorithm])
        else:
            return False
    except (InvalidSignature, UnsupportedAlgorithm, ValueError, NotImplementedError):
        return False
    return True
