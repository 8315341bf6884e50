"""What the guard needs from the state folder: a sandbox's command rules, its approvals, and the log.

On the host the guard calls `GuardService` itself. A sandbox has no state folder, so there the daemon calls it, with one
JSON line in and one out:

- `{"op": "policies"}` gives the command rules;
- `{"op": "peek", …}` says whether an approval would answer an `ask`;
- `{"op": "settle", …}` spends that approval, and logs the decision.

The line is hostile: it cannot choose its sandbox, write another type of row or name a file.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from ..policy.api_families import families_called_by
from ..policy.api_targets import API_PREFIX
from ..policy.approvals import approved, command_grant
from ..policy.commands import SHELL_CONDITIONS
from ..policy.model import Decision, Grant, GrantKind, Subject
from ..store.approvals import grants
from ..store.log.events import Event
from ..store.snapshot import Snapshot
from .command_policy import CommandPolicy, command_policy
from .protocol import decode_decision, encode_decision, encode_policy

MAX_LINE = 64 << 10
# The kernel counts a process's start in ticks of a hundredth of a second.
_CLOCK_SLACK_SECONDS = 0.02


class GuardService:
    """The guard's view of the state folder, for one sandbox at one moment."""

    def __init__(self, snapshot: Snapshot, subject: Subject, record: Callable[[Event], object]) -> None:
        self._snapshot, self._subject, self._record = snapshot, subject, record

    def policy(self) -> CommandPolicy:
        return command_policy(self._snapshot, self._subject)

    def peek_at_approval(self, decision: Decision, text: str) -> Decision:
        """The decision as an approval would leave it. Nothing is spent or logged."""
        return approved(decision) if self._grant(decision, _not_an_api_call(text), at_shim=False) else decision

    def apply_approval_and_log(self, decision: Decision, text: str, detail: str, shim_command: str) -> Decision:
        """`shim_command` is what a shim will show of this command. It is empty when the shim itself must ask."""
        text, shim_command = _not_an_api_call(text), _not_an_api_call(shim_command)
        grant = self._grant(decision, text, at_shim=not shim_command)
        if grant and grants.spend_on_command(grant, shim_command):
            decision = approved(decision)
            if grant.kind is not GrantKind.SHIM_PASS:
                self._record_run(decision, _as_approved(text, shim_command), is_running=not shim_command, grant=grant)
        elif decision.allowed and shim_command and self._needs_shell():
            self._record_run(decision, shim_command, is_running=False)
        self._record(Event.of(decision, self._subject.sandbox, "command", text, "guard", detail=detail))
        return decision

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
            }:
                decision = self.apply_approval_and_log(decode_decision(fields), text, detail, again[:500])
                return {"decision": encode_decision(decision)}
        return None

    def _needs_shell(self) -> bool:
        """Whether some rule depends on what the proxy cannot see. It can test any other on the running command."""
        rules = (rule for policy in self._snapshot.engine.policies_for(self._subject) for rule in policy.commands)
        return any(rule.finding or any(name in SHELL_CONDITIONS for name, _ in rule.when) for rule in rules)

    def _record_run(self, decision: Decision, command: str, *, is_running: bool, grant: Grant | None = None) -> None:
        """A shim's process `is_running` already, and becomes the command. After a hook, that has yet to start."""
        if families_called_by(command.partition(" ")[0]):
            from ..store.approvals import runs

            started_by = time.time() + (_CLOCK_SLACK_SECONDS if is_running else grants.HANDOVER_SECONDS)
            runs.add(self._subject.sandbox, runs.Run(command, decision.rule_id, started_by, grant.id if grant else ""))

    def _grant(self, decision: Decision, text: str, *, at_shim: bool) -> Grant | None:
        return command_grant(self._snapshot.engine.grants_for(self._subject), decision, text, at_shim=at_shim)


def _as_approved(text: str, shim_command: str) -> str:
    """The command that an approval of shell text lets run. Where the text is one plain command, it can be no other."""
    is_plain = all(char.isalnum() or char in " @%+=:,./-_" for char in text)
    if is_plain and families_called_by(text.partition(" ")[0]):
        return " ".join(text.split())
    return shim_command or text


def _not_an_api_call(text: str) -> str:
    """A command must not be queued as an API call, whose approval would open the proxy."""
    return f"./{text}" if text.startswith(API_PREFIX) else text
