"""The certificate authority under which the proxy decrypts the few hosts that it must read."""

from __future__ import annotations

import datetime
import os
import re
import zlib
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from ..policy.errors import SbxError
from ..policy.network.hosts import as_address
from . import files, paths
from .state_files import UPGRADE
from .variable_names import CA_VARIABLES

if TYPE_CHECKING:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

_YEARS = 10
LEAF_DAYS = 30
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


class Identity(NamedTuple):
    """A certificate with its private key: the CA's own, or one that it issued for a host."""

    certificate: x509.Certificate
    key: EllipticCurvePrivateKey | RSAPrivateKey


def folder() -> str:
    return paths.state_path("ca")


def stamp() -> files.Stamp:
    """A value that differs once the CA has been replaced, as when a mounted Secret is updated."""
    return files.stamp(paths.state_path("ca", "ca.pem"))


def certificate_path() -> str:
    """The CA's certificate. The CA is made the first time that it is asked for."""
    path = paths.state_path("ca", "ca.pem")
    if not files.exists(path):
        with files.locked(os.path.dirname(path)):
            if not files.exists(path):
                _create(path)
    return path


def key_path() -> str:
    return paths.state_path("ca", "ca-key.pem")


def bundle() -> str:
    """This machine's roots, the CA, and any further roots that the shell's CA variables name, such as a company's."""
    named = dict.fromkeys(path for name in CA_VARIABLES if os.path.isfile(path := os.environ.get(name, "")))
    return _certificates(_machine_roots(), certificate_path(), *named)


def bundle_path() -> str:
    """A file of `bundle`, for the clients that take one file in place of their own.

    One with further roots is named for its content, so that a shell with other roots does not write over it.
    """
    text = bundle()
    is_usual = text == _certificates(_machine_roots(), certificate_path())
    path = paths.state_path("ca", "bundle.pem" if is_usual else f"bundle-{zlib.crc32(text.encode()):08x}.pem")
    if not files.exists(path) or files.read_text(path) != text:
        files.write_atomic(path, text, 0o644)
    return path


def system_roots() -> str:
    """The file of roots that origins are verified against."""
    chosen = os.environ.get("SSL_CERT_FILE", "")
    # A chosen file that is out of reach is an error, since the machine's roots may trust more than it does.
    return chosen if chosen and files.status(chosen) and os.path.isfile(chosen) else _machine_roots()


def _machine_roots() -> str:
    import ssl

    import certifi

    usual = ssl.get_default_verify_paths().openssl_cafile
    return usual if os.path.isfile(usual) else certifi.where()


def _certificates(*sources: str) -> str:
    """Each certificate of some PEM files once, and nothing else that they hold, such as a key."""
    found: list[bytes] = []
    for source in sources:
        with open(source, "rb") as file:
            found += _PEM.findall(file.read().replace(b"\r", b""))
    return "".join(f"{one.decode()}\n" for one in dict.fromkeys(found))


def load() -> Identity:
    before = stamp()
    try:
        return _load()
    except SbxError:
        if stamp() == before:
            raise
    # The pair was replaced between the reading of one file and the other.
    return _load()


def _load() -> Identity:
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

    remedy = f"move {paths.state_path('ca')} aside to have a new CA made, then run sbx env again"
    # PEM files carry no version. A newer release's CA shows itself by a kind of key that this one does not take.
    newer = SbxError(f"{key_path()} holds a kind of key that only a newer release can use", UPGRADE)
    try:
        certificate = x509.load_pem_x509_certificate(files.read_text(certificate_path()).encode())
        key_text = files.read_text(key_path()) if files.exists(key_path()) else ""
        key = _parse_key(key_text)
    except UnsupportedAlgorithm:
        raise newer from None
    except (ValueError, TypeError, files.NotTextError):
        raise SbxError("the proxy's CA cannot be read", remedy) from None
    if key.public_key() != certificate.public_key():
        raise SbxError("the proxy's CA does not match its key", remedy)
    if not isinstance(key, EllipticCurvePrivateKey | RSAPrivateKey):
        raise newer
    if not any(isinstance(one.value, x509.BasicConstraints) and one.value.ca for one in certificate.extensions):
        raise SbxError(f"{certificate_path()} is not the certificate of a CA", "give one that has CA:TRUE")
    if certificate.not_valid_after_utc < datetime.datetime.now(datetime.UTC):
        raise SbxError("the proxy's CA has expired", remedy)
    return Identity(certificate, key)


def intermediates() -> list[x509.Certificate]:
    """What a client that trusts only the root needs, where the CA was itself issued by another."""
    from cryptography import x509

    chain = x509.load_pem_x509_certificates(files.read_text(certificate_path()).encode())
    return [certificate for certificate in chain if certificate.subject != certificate.issuer]


@lru_cache(maxsize=1)
def _parse_key(text: str) -> PrivateKeyTypes:
    """Checking an RSA key takes long enough to hold up every client, so it is done once."""
    from cryptography.hazmat.primitives import serialization

    return serialization.load_pem_private_key(text.encode(), None)


def issue(host: str, authority: Identity) -> Identity:
    """A short-lived certificate, with a key of its own, for a host in normal form."""
    from cryptography import x509

    address = as_address(host)
    name = x509.DNSName(host) if address is None else x509.IPAddress(address)
    extensions = [x509.SubjectAlternativeName([name]), x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH])]
    return _certify(host[-64:], LEAF_DAYS, extensions, authority)


def _create(path: str) -> None:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    certificate, key = _certify(f"sbx-policy CA {os.urandom(4).hex()}", _YEARS * 365, [], None)
    # The certificate goes last: once it exists, the CA is whole.
    files.write_atomic(key_path(), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    files.write_atomic(path, certificate.public_bytes(Encoding.PEM), 0o644)


def _certify(name: str, days: int, extensions: list[x509.ExtensionType], authority: Identity | None) -> Identity:
    """With no `authority`, the certificate is a self-signed CA."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    signer, is_ca = authority.key if authority else key, authority is None
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.datetime.now(datetime.UTC)
    unused = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    usage = dict.fromkeys((*unused, "encipher_only", "decipher_only"), False)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(authority.certificate.subject if authority else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=2))
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(
            x509.KeyUsage(digital_signature=True, key_cert_sign=is_ca, crl_sign=is_ca, **usage), critical=True
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(_key_identifier(authority, key), critical=False)
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return Identity(builder.sign(signer, hashes.SHA256()), key)


def _key_identifier(authority: Identity | None, own_key: EllipticCurvePrivateKey) -> x509.AuthorityKeyIdentifier:
    """Clients find the CA by this, and one that another tool made may have worked out its own in another way."""
    from cryptography import x509

    for extension in authority.certificate.extensions if authority else ():
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
    return x509.AuthorityKeyIdentifier.from_issuer_public_key((authority.key if authority else own_key).public_key())
