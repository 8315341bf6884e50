"""The OTLP collector: whether and how the environment names one, and its refusals of a batch."""

from __future__ import annotations

import os

from ...policy.errors import SbxError
from ...policy.text import printable

PROTOCOL = "http/protobuf"


class Rejected(SbxError):
    """The collector found fault with what it was sent."""


class RetryLater(SbxError):
    """The collector's request, by `Retry-After`, to be sent nothing for `seconds`."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(cause)
        self.seconds = seconds


def is_wanted() -> bool:
    return bool(endpoint()) and _setting("SDK_DISABLED") != "true" and _setting("LOGS_EXPORTER") != "none"


def check_settings() -> None:
    """Refuse what cannot be sent as asked. The SDK's exporter would send protobuf whatever the protocol is."""
    protocol = _setting("EXPORTER_OTLP_LOGS_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL") or PROTOCOL
    remedy = f"set OTEL_EXPORTER_OTLP_LOGS_PROTOCOL={PROTOCOL}"
    if protocol == "grpc":
        raise SbxError(f"gRPC is not supported; {remedy} and its endpoint")
    if protocol != PROTOCOL:
        raise SbxError(f"the OTLP protocol {printable(protocol, 40)} is not supported; {remedy}")
    if not endpoint().startswith(("http://", "https://")):
        raise SbxError("the OTLP endpoint must start with http:// or https://")


def endpoint() -> str:
    return _setting("EXPORTER_OTLP_LOGS_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
