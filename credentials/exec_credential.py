"""The JSON that a Kubernetes exec plugin prints, such as `aws eks get-token` or `gke-gcloud-auth-plugin`."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from ..policy.errors import SbxError


class Login(NamedTuple):
    """A token, a client certificate with its key in PEM, or both. `expires` is a Unix time."""

    token: str = ""
    certificate: str = ""
    key: str = ""
    expires: float | None = None

    def __repr__(self) -> str:
        return "Login(…)"


def read_exec_credential(text: str) -> Login | None:
    """None for a text that is no ExecCredential."""
    document = None
    if text.startswith("{") and "ExecCredential" in text:
        with suppress(ValueError, RecursionError):
            document = json.loads(text)
    if not isinstance(document, dict) or document.get("kind") != "ExecCredential":
        return None
    status = document.get("status")
    keys = ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    values = [status.get(key) or "" for key in keys] if isinstance(status, dict) else []
    if not any(values[:2]) or not all(isinstance(value, str) for value in values):
        raise SbxError("the ExecCredential holds neither a token nor a client certificate")
    token, certificate, key, expiry = values
    return Login(token, certificate, key, unix_time(expiry, "the ExecCredential"))


def unix_time(text: str | None, whose: str) -> float | None:
    """An expiry time in ISO 8601 form. With no zone it is in UTC."""
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SbxError(f"the expiry time of {whose} is not in ISO 8601 form") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
