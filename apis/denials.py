"""Refusals in each API's own format, so that a client prints the message and does not try again."""

from __future__ import annotations

import json
from http import HTTPStatus
from typing import NamedTuple

from ..policy.api_targets import Facts, target_text
from ..policy.model import Decision, Governance, Verdict


class Denial(NamedTuple):
    """An HTTP response that refuses a call, in the format of the API that was called."""

    status: int
    headers: dict[str, str]
    body: bytes
    trailers: tuple[tuple[str, str], ...] = ()


def explanation(operation: str, target: Facts, decision: Decision, governance: Governance | None) -> str:
    """One line, as that is what SDKs print."""
    if decision.verdict is Verdict.ASK:
        text = f"{operation} needs approval under sbx rule {decision.rule}. A person can answer: sbx policy approval ls"
    else:
        text = f"{operation} is blocked by sbx rule {decision.rule} ({decision.reason})"
    if target:
        text += f". Target: {target_text(target)}"
    if decision.remedy:
        text += f". Safer: {decision.remedy}"
    if governance and governance.support_message:
        text += f". Support: {governance.support_message}"
    return text


def json_denial(document: object, **headers: str) -> Denial:
    return forbidden({"Content-Type": "application/json", **headers}, json.dumps(document).encode())


def forbidden(headers: dict[str, str], body: bytes) -> Denial:
    return Denial(HTTPStatus.FORBIDDEN.value, headers, body)
