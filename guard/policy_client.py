"""Where the guard gets its rules and leaves its decisions: the state folder, or the daemon from inside a sandbox."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..policy.approvals import approved
from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX, Decision
from .command_policy import CommandPolicy
from .protocol import decode_decision, decode_policy, encode_decision

if TYPE_CHECKING:
    from ..store.log.events import Event
    from .service import GuardService

SOCKET_VARIABLE = "SBX_GUARD_SOCKET"
_SECONDS = 5


class RemoteGuardService:
    """The daemon's `GuardService`, reached through the socket that `sbx run` puts in a sandbox."""

    def __init__(self, path: str) -> None:
        self._path = path

    def policy(self) -> CommandPolicy:
        return decode_policy(self._ask({"op": "policies"}))

    def peek_at_approval(self, decision: Decision, text: str) -> Decision:
        reply = self._ask({"op": "peek", "decision": encode_decision(decision), "text": text})
        # A daemon of the first release has no such request.
        return _after_approval(decision, reply) if "decision" in reply else decision

    def apply_approval_and_log(self, decision: Decision, text: str, detail: str, shim_command: str) -> Decision:
        request = {"decision": encode_decision(decision), "text": text, "detail": detail, "again": shim_command}
        return _after_approval(decision, self._ask({"op": "settle", **request}))

    def _ask(self, request: Mapping[str, object]) -> Any:
        import socket

        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(_SECONDS)
                connection.connect(self._path)
                connection.sendall(json.dumps(request).encode() + b"\n")
                with connection.makefile("rb") as stream:
                    return json.loads(stream.readline())
        except (OSError, ValueError):
            raise SbxError("the daemon does not answer the guard", "on the host: sbx daemon status") from None


def open_service(sandbox: str | None = None) -> GuardService | RemoteGuardService:
    if path := os.environ.get(SOCKET_VARIABLE):
        return RemoteGuardService(path)
    from ..store.snapshot import PolicySource
    from .service import GuardService

    snapshot = PolicySource(commands_only=True).current()
    subject = snapshot.subject(sandbox or os.environ.get("SANDBOX_NAME") or DEFAULT_SANDBOX)
    return GuardService(snapshot, subject, _append_to_log)


def _append_to_log(event: Event) -> None:
    from ..store.log.writer import append

    append([event])


def _after_approval(decision: Decision, reply: Any) -> Decision:
    """An approval is the only change that the daemon makes to a decision."""
    is_approved = decode_decision(reply["decision"]).allowed and not decision.allowed
    return approved(decision) if is_approved else decision
