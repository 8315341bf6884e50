"""Where the guard gets its rules and leaves its decisions: the state folder, or the daemon from inside a sandbox."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from ..policy.errors import SbxError
from ..policy.model import (
    DEFAULT_SANDBOX,
    CommandRule,
    Decision,
    Policy,
    Verdict,
)

SOCKET_VARIABLE = "SBX_GUARD_SOCKET"
_SECONDS = 5


class LocalDesk:
    def __init__(self, sandbox: str | None = None) -> None:
        from ..store.snapshot import PolicySource

        self._snapshot = PolicySource(commands_only=True).current()
        self._subject = self._snapshot.subject(sandbox or os.environ.get("SANDBOX_NAME") or DEFAULT_SANDBOX)
        self.policies = self._snapshot.engine.command_policies(self._subject)
        self.governed = self._snapshot.engine.governed
        governance = self._snapshot.engine.governance
        self.support = governance.support_message if governance else ""
        self.refusal = self._snapshot.engine.refusal
        if not self.refusal and any(rule.match or rule.not_match for one in self.policies for rule in one.commands):
            from .rules.examples import refusal_for_examples

            self.refusal = refusal_for_examples(self.policies)

    def settle(self, decision: Decision, text: str, detail: str, again: str) -> Decision:
        from ..store.log.writer import append
        from .service import settle

        return settle(decision, text, detail, again, self._snapshot, self._subject, lambda event: append([event]))


class SocketDesk:
    def __init__(self, path: str) -> None:
        self._path = path
        reply = self._ask({"op": "policies"})
        self.policies = [
            Policy(name, source, commands=tuple(CommandRule(*_frozen(rule)) for rule in rules))
            for name, source, rules in reply["policies"]
        ]
        self.governed = bool(reply["governed"])
        self.support = str(reply["support"])
        self.refusal = _decision(reply["refusal"]) if reply["refusal"] else None

    def settle(self, decision: Decision, text: str, detail: str, again: str) -> Decision:
        request = {"op": "settle", "decision": decision, "text": text, "detail": detail, "again": again}
        return _decision(self._ask(request)["decision"])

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


def _decision(fields: list[Any]) -> Decision:
    return Decision(Verdict(fields[0]), *fields[1:7])


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def open_desk(sandbox: str | None = None) -> LocalDesk | SocketDesk:
    path = os.environ.get(SOCKET_VARIABLE)
    return SocketDesk(path) if path else LocalDesk(sandbox)
