"""Logging an attempt that failed, and telling the client why."""

from __future__ import annotations

from http import HTTPStatus
from typing import NamedTuple

from ..policy.model import Cause
from ..policy.network.remedies import network_remedy, refusal_text, refused_request
from ..policy.network.view import request_text
from ..policy.text import printable
from .attempt import Attempt, Unreachable
from .errors import log_unreachable, refusal_for
from .gate import EgressGate

ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Reply(NamedTuple):
    """An HTTP response of the proxy's own, which says why a request went no further."""

    status: int
    body: str
    rule: str = ""

    @property
    def headers(self) -> dict[str, str]:
        headers = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
        if self.rule:
            headers["X-Sbx-Rule"] = printable(self.rule, 200).encode("ascii", "backslashreplace").decode()
        if self.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            headers["Proxy-Authenticate"] = 'Basic realm="sbx"'
        return headers

    @property
    def phrase(self) -> str:
        """Most clients show only the status line of a refused CONNECT, so that says where to look."""
        phrase = HTTPStatus(self.status).phrase
        return f"{phrase} (blocked by policy; see sbx policy log)" if self.status == HTTPStatus.FORBIDDEN else phrase

    def encode(self) -> bytes:
        """The reply as the last message of an HTTP/1.1 connection."""
        body = self.body.encode()
        headers = {**self.headers, "Content-Length": len(body), "Connection": "close"}
        lines = [f"HTTP/1.1 {self.status} {self.phrase}", *(f"{name}: {value}" for name, value in headers.items())]
        return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def fail(gate: EgressGate, attempt: Attempt, error: Exception) -> Reply:
    """Log why an attempt ends here. One that was allowed but could not connect is logged as allowed."""
    if isinstance(error, Unreachable) and attempt.decision:
        gate.record(attempt, attempt.decision._replace(reason=attempt.decision.reason or f"unreachable: {error}"))
        log_unreachable(attempt, error)
        gate.measurements.upstream_errors += 1
        return unreachable(attempt, str(error))
    refusal = refusal_for(error)
    gate.record(attempt, refusal.decision, "forward" if attempt.channel == "forward-bypass" else None)
    decision, governance = refusal.decision, gate.snapshot.engine.governance
    subject = gate.snapshot.subject(attempt.caller.sandbox)
    # The rules are looked at again only if they did the refusing, as that may be the very step that failed.
    view = gate.view(attempt) if decision.cause in (Cause.RULE, Cause.NO_RULE) else None
    request = refused_request(view, attempt.target, *attempt.request) if view and attempt.request else None
    what = request_text(attempt.target, *request) if request else str(attempt.target)
    remedy = network_remedy(decision, subject, attempt.target, governance, view, request)
    return Reply(refusal.status, refusal_text(decision, what, remedy, governance), decision.rule)


def unreachable(attempt: Attempt, cause: str) -> Reply:
    return Reply(
        HTTPStatus.BAD_GATEWAY, printable(f"Cannot reach {attempt.target}, which policy allows: {cause}") + "\n"
    )
