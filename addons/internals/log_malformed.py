"""Logging a request that is turned down before any addon can judge it."""

from __future__ import annotations

import re
from contextlib import suppress

from mitmproxy.http import Headers

from ...egress.attempt import Attempt, Refused
from ...egress.identity import STRANGER
from ...egress.refusals import fail
from ...egress.routing import bad_request
from ...egress.sockets import head_of
from ...policy.errors import SbxError
from ...policy.network.hosts import Target, parse_target
from ..session import Session

MAX_HEAD = 256 * 1024

_NOWHERE = Target("<unreadable>", 80)
_REQUEST_LINE = re.compile(rb"(?:CONNECT (\S+)|\S+ (\w+://\S+)|\S+ \S+) (?:.* )?HTTP/")
_HEADER = re.compile(rb"\n(host|proxy-authorization):[ \t]*([^\r\n]*)", re.IGNORECASE)


def log_malformed(session: Session, data: bytes, reason: str = "the request is not valid HTTP") -> None:
    """Log a refusal of the request that `data` starts with, with its sandbox and host if they can be made out.

    The reason is never mitmproxy's, which quotes the request and so perhaps a secret.
    """
    refusal = bad_request(reason)
    if session.tunnel:
        attempt = session.tunnel.child()
    else:
        target, authorization = _salvage(data, session.destination[1] if session.destination else 80)
        attempt = Attempt(STRANGER, target, "transparent" if session.destination else "forward")
        try:
            session.identify(attempt, authorization)
        except Refused as stranger:
            refusal = stranger
    fail(session.gate, attempt, refusal)


def _salvage(data: bytes, default_port: int) -> tuple[Target, str | None]:
    head = head_of(data) or data
    # With no request line this may be the rest of a body, none of which belongs in the log.
    if not (line := _REQUEST_LINE.match(head)):
        return _NOWHERE, None
    headers, target = Headers(_HEADER.findall(head)), _NOWHERE
    for named in (headers.get("host", ""), (line[1] or line[2] or b"").decode(errors="replace")):
        with suppress(SbxError):
            target = parse_target(named, default_port)
    return target, headers.get("proxy-authorization")
