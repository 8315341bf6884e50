"""The OTLP collector: whether and where the environment names one, and its refusal of a batch."""

from __future__ import annotations

import os

from ...policy.errors import SbxError


class Rejected(SbxError):
    """The collector found fault with what it was sent."""


def is_wanted() -> bool:
    return bool(endpoint()) and _setting("SDK_DISABLED") != "true" and _setting("LOGS_EXPORTER") != "none"


def endpoint() -> str:
    return _setting("EXPORTER_OTLP_LOGS_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
