"""Holding a command until its `ask` is answered. The host's guard does it itself, and the daemon for a sandbox's."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..policy.approvals import command_grant
from ..policy.model import Decision, Grant, GrantKind, Lifetime, Subject
from ..store.approvals import grants
from ..store.approvals.queue import Pending
from ..store.approvals.waiting import Ending, Waiter, rules_differ
from ..store.log.events import Event
from ..store.snapshot import Snapshot

# How long the endpoint's approval waits for the guard to judge the command again.
_TO_SPEND_SECONDS = 30


class HeldCommand(NamedTuple):
    """A command whose rule asks, as the log would show it."""

    subject: Subject
    decision: Decision
    text: str
    detail: str
    at_shim: bool

    @property
    def event(self) -> Event:
        return Event.of(self.decision, self.subject.sandbox, "command", self.text, "guard", detail=self.detail)

    def has_grant(self, snapshot: Snapshot) -> bool:
        own = snapshot.engine.grants_for(self.subject)
        return command_grant(own, self.decision, self.text, at_shim=self.at_shim) is not None

    async def wait(
        self, before: Snapshot, waiter: Waiter, on_seated: Callable[[], object] = lambda: None
    ) -> Ending | None:
        """None at once if the command is approved already, or is not to wait."""
        if self.has_grant(before):
            return None
        sandbox = self.subject.sandbox
        ending = await waiter.wait(
            Pending.of(self.event), lambda now: self.has_grant(now) or rules_differ(before, now, sandbox), on_seated
        )
        if ending and ending.approver:
            grant = Grant("", sandbox, GrantKind.COMMAND, self.text, self.decision.rule_id, Lifetime.ONCE)
            grants.add(grant, _TO_SPEND_SECONDS, from_endpoint=True)
        return ending
