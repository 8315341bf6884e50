"""NSS's certificate database, `cert9.db`, where Chromium on Linux looks for the roots that a user has added.

It is an SQLite table of PKCS #11 objects. Each attribute is a column, named `a` and the attribute's number in hex.
"""

from __future__ import annotations

import hashlib
import sqlite3
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

NssObject = dict[str, bytes]

# From pkcs11t.h and pkcs11n.h.
_CLASS, _TOKEN, _PRIVATE, _LABEL, _VALUE, _CERTIFICATE_TYPE = "a0", "a1", "a2", "a3", "a11", "a80"
_ISSUER, _SERIAL, _SUBJECT, _ID, _MODIFIABLE = "a81", "a82", "a101", "a102", "a170"
_SERVER_TRUST, _OTHER_TRUSTS = "ace536358", ("ace536359", "ace53635a", "ace53635b")
_STEP_UP, _SHA1, _MD5 = "ace536360", "ace5363b4", "ace5363b5"
_CERTIFICATE, _X509 = (1).to_bytes(4), (0).to_bytes(4)
# NSS has a class of its own for trust, and from 3.114 also the one of PKCS #11 3.2.
_NSS_TRUST, _STANDARD_TRUST = bytes.fromhex("ce534353"), (11).to_bytes(4)
_TRUSTED_CA, _NOT_A_ROOT = bytes.fromhex("ce534352"), bytes.fromhex("ce534353")
_YES, _NO = b"\1", b"\0"


def read_trust(path: str) -> list[NssObject]:
    """A database's trust and distrust settings, with their certificates. Raises ValueError if it cannot be read."""
    try:
        with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True, timeout=1)) as database:
            rows = database.execute("SELECT * FROM nssPublic")
            columns = [column for column, *_ in rows.description]
            objects = [{k: v for k, v in zip(columns, row, strict=True) if k != "id" and v is not None} for row in rows]
    except sqlite3.Error as error:
        raise ValueError(str(error)) from None
    settings = [one for one in objects if one.get(_CLASS) in (_NSS_TRUST, _STANDARD_TRUST)]
    named = set(map(_identity, settings))
    return [*settings, *(one for one in objects if one.get(_CLASS) == _CERTIFICATE and _identity(one) in named)]


def trusted_root(der: bytes, label: str) -> list[NssObject]:
    """The objects that make a certificate a root for TLS servers."""
    from cryptography import x509

    with warnings.catch_warnings(action="ignore"):
        certificate = x509.load_der_x509_certificate(der)
    serial = certificate.serial_number.to_bytes(certificate.serial_number.bit_length() // 8 + 1)
    sha1, md5 = (hashlib.new(name, der, usedforsecurity=False).digest() for name in ("sha1", "md5"))
    shared = {
        _TOKEN: _YES,
        _PRIVATE: _NO,
        _MODIFIABLE: _NO,
        _LABEL: label.encode(),
        _ISSUER: certificate.issuer.public_bytes(),
        # A DER integer.
        _SERIAL: bytes([2, len(serial)]) + serial,
    }
    subject = certificate.subject.public_bytes()
    trust = {_SERVER_TRUST: _TRUSTED_CA, **dict.fromkeys(_OTHER_TRUSTS, _NOT_A_ROOT), _STEP_UP: _NO}
    return [
        {**shared, _CLASS: _CERTIFICATE, _CERTIFICATE_TYPE: _X509, _VALUE: der, _SUBJECT: subject, _ID: sha1},
        {**shared, _CLASS: _NSS_TRUST, _SHA1: sha1, _MD5: md5, **trust},
    ]


def write_database(objects: Sequence[NssObject]) -> bytes:
    columns = sorted({column for one in objects for column in one if column.isalnum()})
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE nssPublic (id PRIMARY KEY, {', '.join(columns)})")
        rows = ([number, *map(one.get, columns)] for number, one in enumerate(objects, 1))
        database.executemany(f"INSERT INTO nssPublic VALUES (?{', ?' * len(columns)})", rows)
        database.commit()
        return database.serialize()


def module_list(own_folder: str, further_folder: str) -> str:
    """The `pkcs11.txt` for a database in `own_folder`, that has NSS read the one in `further_folder` too."""
    return (
        "library=\nname=NSS Internal PKCS #11 Module\n"
        f'parameters=configdir="sql:{_quoted(own_folder)}"\n'
        "NSS=Flags=internal,critical trustOrder=75 cipherOrder=100 slotParams=(1={slotFlags=[ECC,RSA,DSA,DH,RC2,RC4,"
        "DES,RANDOM,SHA1,MD5,MD2,SSL,TLS,AES,Camellia,SEED,SHA256,SHA512] askpw=any timeout=30})\n\n"
        "library=libsoftokn3.so\nname=Further roots\n"
        f'parameters=configdir="sql:{_quoted(further_folder)}" flags=readOnly,noKeyDB '
        'tokenDescription="Further roots"\n\n'
    )


def _quoted(path: str) -> str:
    return path.replace("\\", "\\\\").replace('"', '\\"')


def _identity(one: NssObject) -> tuple[bytes | None, bytes | None]:
    return one.get(_ISSUER), one.get(_SERIAL)
