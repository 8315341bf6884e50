"""The servers' keys that the user trusts, in the format that sshd(8) describes."""

from __future__ import annotations

import base64
import hmac
import re
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...policy.network.hosts import Target
from . import wire

SSH_PORT = 22

_LINE = re.compile(
    r"(?m)^[ \t]*(?:(@cert-authority|@revoked)[ \t]+)?([^\s#@]\S*)[ \t]+((?:ssh|ecdsa|sk)-\S+)[ \t]+"
    rf"({wire.BASE64})(?!\S)"
)
_HASHED = re.compile(r"\|1\|([A-Za-z0-9+/]{27}=)\|([A-Za-z0-9+/]{27}=)")


class _Entry(NamedTuple):
    """One line. `names` is a list of patterns, or the hash of one name. `key` is in base64."""

    marker: str
    names: str
    key_type: str
    key: str

    def covers(self, target: Target) -> bool:
        name = target.host if target.port == SSH_PORT else f"[{target.host}]:{target.port}"
        # For another port than the usual one, ssh also accepts a key that is known for the bare name.
        return self._has_name(name) or self._has_name(target.host)

    def _has_name(self, name: str) -> bool:
        if hashed := _HASHED.fullmatch(self.names):
            salt, digest = map(base64.b64decode, hashed.groups())
            return hmac.digest(salt, name.encode(), "sha1") == digest
        matching = [pattern for pattern in self.names.lower().split(",") if _matches(pattern.removeprefix("!"), name)]
        return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


class KnownHosts:
    """The entries of some known_hosts files. Comments, and lines that ssh would pass over, are dropped."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._entries = list(dict.fromkeys(_Entry(*found) for text in texts for found in _LINE.findall(text)))

    def lines(self) -> Iterator[str]:
        return (" ".join(entry).strip() for entry in self._entries)

    def knows(self, host_key: bytes) -> bool:
        return bool(self._entries_for(host_key)[0])

    def owners(self, host_key: bytes, targets: Iterable[Target]) -> list[Target]:
        """Those of the targets for which this key, or certificate, is trusted."""
        entries, principals = self._entries_for(host_key)
        named = (target for target in targets if not principals or target.host.encode() in principals)
        return [target for target in named if any(entry.covers(target) for entry in entries)]

    def _entries_for(self, host_key: bytes) -> tuple[list[_Entry], list[bytes]]:
        """The entries that vouch for a key and, for a certificate, the names to which it is limited."""
        if not wire.is_certificate(host_key):
            key = base64.b64encode(host_key).decode()
            return [] if self._having("@revoked", key) else self._having("", key), []
        from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization

        certificate = serialization.load_ssh_public_identity(wire.key_line(host_key))
        assert isinstance(certificate, serialization.SSHCertificate)
        form = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        keys = (certificate.public_key(), certificate.signature_key())
        own, authority = (key.public_bytes(*form).split()[1].decode() for key in keys)
        if self._having("@revoked", own) or self._having("@revoked", authority):
            return [], []
        # ssh also takes a certificate for the plain key that it holds.
        if plain := self._having("", own):
            return plain, []
        try:
            certificate.verify_cert_signature()
        except (InvalidSignature, UnsupportedAlgorithm):
            return [], []
        is_current = certificate.valid_after <= time.time() < certificate.valid_before
        if certificate.type is not serialization.SSHCertificateType.HOST or not is_current:
            return [], []
        return self._having("@cert-authority", authority), certificate.valid_principals

    def _having(self, marker: str, key: str) -> list[_Entry]:
        return [entry for entry in self._entries if (entry.marker, entry.key) == (marker, key)]


def _matches(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name))
