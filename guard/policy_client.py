"""Where the guard gets its rules and leaves its decisions: the state folder, or the daemon from inside a sandbox."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from ..policy.approvals import approved
from ..policy.errors import SbxError
from ..policy.model import DEFAULT_SANDBOX, Decision
from ..system import quick_json
from .command_policy import CommandPolicy
from .protocol import Announced, Waited, WaitRequest, decode_decision, decode_policy, encode_decision, encode_wait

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

    def apply_approval_and_log(
        self, decision: Decision, text: str, detail: str, shim_command: str, further: Sequence[Announced] = ()
    ) -> Decision:
        request = {"decision": encode_decision(decision), "text": text, "detail": detail, "again": shim_command}
        return _after_approval(decision, self._ask({"op": "settle", **request, "further": further}))

    def wait_for_answer(self, request: WaitRequest, on_wait: Callable[[], object]) -> Waited | None:
        seconds = _SECONDS + max(0, request.patience - request.waited)
        reply = self._ask(encode_wait(request), seconds, on_wait)
        # An older daemon has no such request, and answers with an error.
        return Waited(*reply["waited"]) if reply.get("waited") else None

    def notify(self) -> None:
        """The daemon notifies of what it queues."""

    def _ask(
        self, request: Mapping[str, object], seconds: float = _SECONDS, on_wait: Callable[[], object] = lambda: None
    ) -> Any:
        try:
            return exchange(self._path, request, seconds, on_wait)
        except (OSError, ValueError):
            raise SbxError("the daemon does not answer the guard", "on the host: sbx daemon status") from None


def exchange(
    path: str, request: Mapping[str, object], seconds: float, on_wait: Callable[[], object] = lambda: None
) -> Any:
    """Send one line of JSON to a Unix socket, and give the line that comes back. Raises `OSError` or `ValueError`.

    A space before that line says that the request has begun to wait, and has `on_wait` called.
    """
    # `socket` adds conveniences to this module, and importing them would take a tenth of a hook call.
    import _socket

    with closing(_socket.socket(_socket.AF_UNIX)) as connection:
        connection.settimeout(seconds)
        connection.connect(path)
        connection.sendall(quick_json.dumps(request).encode() + b"\n")
        reply = bytearray()
        while not reply.endswith(b"\n") and (more := connection.recv(1 << 16)):
            reply += more
            if reply == b" ":
                on_wait()
    return quick_json.loads(bytes(reply).lstrip())


def open_service(sandbox: str | None = None, *, is_last_act: bool = False) -> GuardService | RemoteGuardService:
    """`is_last_act` says that the process ends, or becomes the command, once its decision is logged."""
    if path := os.environ.get(SOCKET_VARIABLE):
        return RemoteGuardService(path)
    from ..store.snapshot import PolicySource
    from .service import GuardService

    snapshot = PolicySource(commands_only=True).current()
    subject = snapshot.subject(sandbox or sandbox_name())
    return GuardService(snapshot, subject, partial(_append_to_log, is_last_act=is_last_act))


def log_refusal(decision: Decision, text: str) -> None:
    """Log a command's refusal without reading the policy, which may be what the guard got stuck on."""
    if path := os.environ.get(SOCKET_VARIABLE):
        RemoteGuardService(path).apply_approval_and_log(decision, text, "", "")
        return
    from ..store.log.events import Event

    _append_to_log(Event.of(decision, sandbox_name(), "command", text, "guard"), is_last_act=False)


def sandbox_name() -> str:
    return os.environ.get("SANDBOX_NAME") or DEFAULT_SANDBOX


def _append_to_log(event: Event, *, is_last_act: bool) -> None:
    from ..store.log.writer import append

    append([event], is_last_act=is_last_act)


def _after_approval(decision: Decision, reply: Any) -> Decision:
    """An approval is the only change that the daemon makes to a decision."""
    is_approved = decode_decision(reply["decision"]).allowed and not decision.allowed
    return approved(decision) if is_approved else decision
