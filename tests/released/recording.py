"""What a release stored and answered, kept as text that fits any machine and any year.

`tools/record_release.py` writes a recording. Its files are the release's own, byte for byte, except that:

- paths, ports and tokens are markers such as `{{root}}`, which get this run's values;
- the log is an SQL dump;
- the CA's private key is left out, and the certificate is signed again with a new one;
- times move forward when it is restored, so that it is always as if the release had stopped a moment ago.

A recording has parts, each a folder of files with a JSON file of their modes. A part is restored over the one before.
"""

import json
import re
import secrets
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

RELEASE = Path(__file__).with_name("3babcdc")
LOG = "state/log.db"
CA_CERTIFICATE = "state/ca/ca.pem"
CA_KEY = "state/ca/ca-key.pem"
# The width of a row of the log's `activity` table.
SLOT_SECONDS = 10

_TOKEN_MARKER = re.compile(r"\{\{token-\w+}}")
# Only times have a fraction. A bundle's serial and date, which are signed and so must not move, have none.
_UNIX_TIME = re.compile(r"(?<![\w.])\d{10}(?=\.\d)")
_RFC_3339_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


def read_json(name):
    return json.loads((RELEASE / name).read_text())


def stored_name(path):
    """The name of a machine's file in a recording. None is hidden, or an agent could take it for its own settings."""
    return f"{path}.sql" if path == LOG else path.replace("/.", "/dot-")


class Restored:
    """The recording, put back on a machine."""

    def __init__(self, machine):
        self._folder = machine.folder
        self._markers = machine.markers()
        self._tokens = {}
        # `recorded_at` was rounded down. Without the extra second, the last old events could sort after new ones.
        self._seconds_since = int(time.time()) - (read_json("release.json")["recorded_at"] + 1)

    def restore(self, part):
        for name, mode in read_json(f"{part}.modes.json").items():
            path = self._folder / name
            if name.endswith("/"):
                path.mkdir(exist_ok=True)
            elif name == LOG:
                self._restore_log(path, self.text(f"{part}/{stored_name(name)}"))
            elif name == CA_KEY:
                _renew_ca(RELEASE / part / CA_CERTIFICATE, self._folder)
            elif name != CA_CERTIFICATE:
                path.write_text(self.text(f"{part}/{stored_name(name)}"))
            path.chmod(int(mode, 8))

    def text(self, name):
        """A file of the recording, with this machine's values and today's times."""
        text = (RELEASE / name).read_text()
        text = _UNIX_TIME.sub(lambda found: str(int(found[0]) + self._seconds_since), text)
        text = _RFC_3339_TIME.sub(lambda found: self._moved(found[0]), text)
        text = _TOKEN_MARKER.sub(lambda found: self._tokens.setdefault(found[0], secrets.token_hex(16)), text)
        for marker, value in self._markers.items():
            text = text.replace(marker, value)
        return text

    def json(self, name):
        return json.loads(self.text(name))

    def token(self, sandbox):
        return self._tokens[f"{{{{token-{sandbox}}}}}"]

    def _moved(self, moment):
        return (datetime.fromisoformat(moment) + timedelta(seconds=self._seconds_since)).isoformat()

    def _restore_log(self, path, dump):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.executescript(dump)
            # In two steps, as the slot is a key and no two rows may have the same one on the way.
            database.execute("UPDATE activity SET slot = -(slot + ?)", (self._seconds_since // SLOT_SECONDS,))
            database.execute("UPDATE activity SET slot = -slot")


def _renew_ca(recorded, folder):
    """Write a CA like the recorded one, with its name, curve, lifetime and extensions, but a new key."""
    old = x509.load_pem_x509_certificate(recorded.read_bytes())
    key = ec.generate_private_key(old.public_key().curve)
    start = datetime.now(UTC) - timedelta(days=2)
    end = start + (old.not_valid_after_utc - old.not_valid_before_utc)
    builder = x509.CertificateBuilder(old.issuer, old.subject, key.public_key(), old.serial_number, start, end)
    for extension in old.extensions:
        value = extension.value
        if isinstance(value, x509.SubjectKeyIdentifier):
            value = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        elif isinstance(value, x509.AuthorityKeyIdentifier):
            value = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
        builder = builder.add_extension(value, extension.critical)
    (folder / CA_KEY).write_bytes(private_key_file(key))
    (folder / CA_CERTIFICATE).write_bytes(builder.sign(key, old.signature_hash_algorithm).public_bytes(Encoding.PEM))


def private_key_file(key):
    """A private key in the form in which the release wrote its CA's and an organisation's."""
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
