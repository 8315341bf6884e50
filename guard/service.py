"""What the guard needs from the state folder: a sandbox's command rules, its approvals, and the log.

On the host the guard calls `GuardService` itself. A sandbox has no state folder, so there the daemon calls it, with one
JSON line in and one out:

- `{"op": "policies"}` gives the command rules;
- `{"op": "peek", …}` says whether an approval would answer an `ask`;
- `{"op": "wait", …}` is answered once a wait for an approval has ended, by `sandbox_services/guard_socket.py`;
- `{"op": "settle", …}` spends that approval, and logs the decision.

The line is hostile: it cannot choose its sandbox, write another type of row or name a file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..policy.api_targets import API_PREFIX
from ..policy.approvals import approved, command_grant
from ..policy.model import Decision, Grant, Subject
from ..store.approvals import grants
from ..store.log.events import Event
from ..store.snapshot import Snapshot
from .command_policy import CommandPolicy, command_policy
from .protocol import MAX_ANNOUNCED, Announced, Waited, WaitRequest, decode_decision, encode_decision, encode_policy

MAX_LINE = 64 << 10


class GuardService:
    """The guard's view of the state folder, for one sandbox at one moment."""

    def __init__(self, snapshot: Snapshot, subject: Subject, record: Callable[[Event], object]) -> None:
        self._snapshot, self._subject, self._record = snapshot, subject, record

    def policy(self) -> CommandPolicy:
        return command_policy(self._snapshot, self._subject)

    def peek_at_approval(self, decision: Decision, text: str) -> Decision:
        """The decision as an approval would leave it. Nothing is spent or logged."""
        return approved(decision) if self._grant(decision, not_an_api_call(text), at_shim=False) else decision

    def apply_approval_and_log(
        self, decision: Decision, text: str, detail: str, shim_command: str, further: Sequence[Announced] = ()
    ) -> Decision:
        """`shim_command` is what a shim will show of the deciding command. It is empty when the shim itself must ask.

        `further` are the text's other commands that will be met again.
        """
        text, shim_command = not_an_api_call(text), not_an_api_call(shim_command)
        grant = self._grant(decision, text, at_shim=not shim_command)
        first = Announced(shim_command, decision.rule_id, asks=not decision.allowed)
        announced = [first, *further] if shim_command else []
        if grant and grants.spend(grant):
            decision = approved(decision)
        else:
            grant = None
        if decision.allowed and (grant or announced):
            from .handover import Handover

            Handover(self._snapshot, self._subject, text, grant).give(announced)
        self._record(Event.of(decision, self._subject.sandbox, "command", text, "guard", detail=detail))
        return decision

    def wait_for_answer(self, request: WaitRequest, on_wait: Callable[[], object]) -> Waited | None:
        """For the host's guard. None at once if the command is approved already, or is not to wait."""
        from . import host_waiting

        return host_waiting.wait(
            self._snapshot, self._subject, request._replace(text=not_an_api_call(request.text)), on_wait
        )

    def notify(self) -> None:
        """For the host's guard: have a person told of the request that was just queued."""
        from . import host_waiting

        host_waiting.notify()

    def answer(self, line: bytes) -> bytes:
        """The reply to a line from a sandbox."""
        import json

        try:
            reply = self._reply(json.loads(line) if len(line) <= MAX_LINE else None)
        except (ValueError, RecursionError):
            reply = None
        return json.dumps(reply or {"error": "not a request of the guard"}).encode() + b"\n"

    def _reply(self, request: object) -> dict[str, Any] | None:
        match request:
            case {"op": "policies"}:
                return encode_policy(self.policy())
            case {"op": "peek", "decision": list(fields), "text": str(text)}:
                return {"decision": encode_decision(self.peek_at_approval(decode_decision(fields), text))}
            case {
                "op": "settle",
                "decision": list(fields),
                "text": str(text),
                "detail": str(detail),
                "again": str(again),
                **rest,
            }:
                further = list(_further(rest.get("further")))
                decision = self.apply_approval_and_log(decode_decision(fields), text, detail, again[:500], further)
                return {"decision": encode_decision(decision)}
        return None

    def _grant(self, decision: Decision, text: str, *, at_shim: bool) -> Grant | None:
        return command_grant(self._snapshot.engine.grants_for(self._subject), decision, text, at_shim=at_shim)


def _further(listed: object) -> Iterator[Announced]:
    for entry in listed[:MAX_ANNOUNCED] if isinstance(listed, list) else ():
        match entry:
            case [str(line), str(rule_id), bool(asks)]:
                yield Announced(not_an_api_call(line[:500]), rule_id[:500], asks)


def not_an_api_call(text: str) -> str:
    """A command must not be queued as an API call, whose approval would open the proxy."""
    return f"./{text}" if text.startswith(API_PREFIX) else text
