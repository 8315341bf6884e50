"""A certificate chain of the test's own making, one of whose keys is blocked."""

import hashlib
import ssl
import sys
from contextlib import contextmanager
from unittest.mock import patch

import trustme
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from sbx.store import blocked_keys

CAUSE = "the certificate chain holds a compromised key, that of Leaked"
PLACES = ("root", "upper", "lower", "leaf")


class Chain:
    """A root, two intermediates and a leaf, with a list that blocks the key of the one at `place`."""

    def __init__(self, folder, place, key_type=trustme.KeyType.ECDSA):
        self.root = trustme.CA(key_type=key_type)
        upper = self.root.create_child_ca(key_type)
        lower = upper.create_child_ca(key_type)
        self.leaf = lower.issue_cert("origin.test", "127.0.0.1", key_type=key_type)
        pems = (self.root.cert_pem, upper.cert_pem, lower.cert_pem, self.leaf.cert_chain_pems[0])
        key = x509.load_pem_x509_certificate(pems[PLACES.index(place)].bytes()).public_key()
        self.fingerprint = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()
        self.list_file, self.root_file = folder / "blocked.toml", folder / "root.pem"
        self.list_file.write_text(f'[[keys]]\nname = "Leaked"\nsha256 = "{self.fingerprint}"\n')
        self.root.cert_pem.write_to_path(self.root_file)

    def server_context(self, leaf=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        (leaf or self.leaf).configure_cert(context)
        return context

    def sound_context(self):
        """A server below the same root, by another intermediate."""
        return self.server_context(self.root.create_child_ca().issue_cert("origin.test", "127.0.0.1"))

    @property
    def program(self):
        """`sbx`, with this list in place of the shipped one."""
        swap = f"from sbx.store import blocked_keys; blocked_keys.LIST_FILE = {str(self.list_file)!r}"
        return [sys.executable, "-c", f"{swap}; from sbx.cli.main import main; main()"]


@contextmanager
def blocking(list_file):
    """Use this list in place of the shipped one, in this process."""

    def forget():
        blocked_keys.names_by_fingerprint.cache_clear()
        blocked_keys.objection_to.cache_clear()

    forget()
    try:
        with patch.object(blocked_keys, "LIST_FILE", str(list_file)):
            yield
    finally:
        forget()
