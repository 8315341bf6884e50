"""One exchange with an organisation's approval endpoint. docs/approvals.md describes the protocol."""

from __future__ import annotations

import json
import socket
import threading
import time
from http import HTTPStatus
from typing import Literal, NamedTuple

from ...policy.api_targets import API_PREFIX
from ...policy.errors import SbxError
from ...policy.text import printable
from ...system import http_client
from .. import blocked_keys
from ..daemon.outbound import OutboundRoute
from ..log.attribution import user_name
from .queue import Pending

VERSION = 1
TIMEOUT_SECONDS = 10
MAX_REPLY_BYTES = 16 << 10
# An exchange cannot be interrupted, and so may outlast the wait that began it.
_EXCHANGES = threading.BoundedSemaphore(256)


class Reply(NamedTuple):
    """What the endpoint says of a request. An `allow` always has an `approver`."""

    decision: Literal["allow", "deny", "pending"]
    approver: str = ""
    reason: str = ""


def question(pending: Pending, attempt: str, seconds: float, identity: str = "") -> bytes:
    """The body that is posted, and posted again unchanged until there is an answer."""
    return json.dumps(
        {
            "version": VERSION,
            "id": pending.id,
            "attempt": attempt,
            "type": "api_call" if pending.host.startswith(API_PREFIX) else "command",
            "request": pending.resource,
            "detail": pending.detail,
            "rule_id": pending.rule_id,
            "sandbox": pending.sandbox,
            "user": identity or user_name(),
            "machine": socket.gethostname(),
            "expires_at": int(time.time() + seconds),
        }
    ).encode()


def ask(url: str, body: bytes, route: OutboundRoute) -> Reply:
    """Raises `SbxError` for all but a valid reply. It blocks, and a name lookup can take longer than the timeout."""
    if not _EXCHANGES.acquire(blocking=False):
        raise SbxError("too many earlier requests to it have not ended")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        with http_client.get(
            url,
            body=body,
            proxies=route.proxies(url),
            tls=blocked_keys.enforce_on(http_client.tls_context(route.ca_files)),
            timeout=TIMEOUT_SECONDS,
            headers={"Content-Type": "application/json"},
            login=http_client.login_in(url),
        ) as answer:
            if answer.status != HTTPStatus.OK:
                raise SbxError(f"it answered {answer.status}")
            return read_reply(http_client.read_body(answer, MAX_REPLY_BYTES + 1, deadline))
    except http_client.FAILURES as error:
        raise SbxError(http_client.describe_failure(error)) from None
    finally:
        _EXCHANGES.release()


def read_reply(data: bytes) -> Reply:
    try:
        reply = json.loads(data, object_pairs_hook=_without_repeats) if len(data) <= MAX_REPLY_BYTES else None
    except (ValueError, RecursionError):
        reply = None
    match reply:
        case {"decision": "pending"}:
            return Reply("pending")
        case {"decision": "deny", **rest}:
            return Reply("deny", _text(rest.get("approver")), _text(rest.get("reason")))
        case {"decision": "allow", **rest}:
            if not (approver := _text(rest.get("approver"))):
                raise SbxError("it allowed the request without naming the approver")
            return Reply("allow", approver)
    raise SbxError("its reply is not a decision")


def _without_repeats(members: list[tuple[str, object]]) -> dict[str, object]:
    if len(dict(members)) < len(members):
        raise ValueError("a key is repeated")
    return dict(members)


def _text(value: object) -> str:
    return printable(value.strip(), 200) if isinstance(value, str) and any(map(str.isalnum, value)) else ""
