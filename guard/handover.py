"""Telling the shims and the proxy of a command that the guard has let start, so that neither stops it half-way."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from ..policy.api_families import families_called_by
from ..policy.approved_commands import is_open_ended, split_target
from ..policy.commands import SHELL_CONDITIONS
from ..policy.model import Grant, GrantKind, Lifetime, Subject
from ..store.approvals import grants, runs
from ..store.snapshot import Snapshot
from .protocol import Announced

# The kernel counts a process's start in ticks of a hundredth of a second.
_CLOCK_SLACK_SECONDS = 0.02
# A later command of a text starts only when those before it have ended.
LATER_COMMAND_SECONDS = 30 * 60


class Handover(NamedTuple):
    """A command line that is about to run, with the grant that was spent on it if it needed one."""

    snapshot: Snapshot
    subject: Subject
    line: str
    grant: Grant | None

    def give(self, announced: Sequence[Announced]) -> None:
        """With nothing announced, a shim has asked, and its own process becomes the command."""
        # After a pass, the hook that gave it has recorded the run.
        if self.grant and not announced and self.grant.kind is not GrantKind.SHIM_PASS:
            self._record_run(Announced(self.line, self.grant.rule_id, asks=True), _CLOCK_SLACK_SECONDS)
        for place, command in enumerate(announced):
            seconds = LATER_COMMAND_SECONDS if place else grants.HANDOVER_SECONDS
            if not command.asks:
                if self._needs_shell():
                    self._record_run(command, seconds)
            elif self.grant and self._may_be_meant(command, place):
                self._pass_shim(self.grant, command, place, seconds)
                self._record_run(command._replace(line=self._plain_command() or command.line), seconds)

    def _may_be_meant(self, command: Announced, place: int) -> bool:
        """The sandbox says what a text holds. For another rule than the approved one, the person must have seen it."""
        if place and self._plain_command():
            return False
        is_approved_rule = self.grant is not None and command.rule_id == self.grant.rule_id
        return is_approved_rule or all(word.strip("'") in self.line for word in split_target(command.line)[0].split())

    def _plain_command(self) -> str:
        """Where the text is one plain call of an API's client, the approved command can be no other."""
        text = split_target(self.line)[0]
        is_plain = all(char.isalnum() or char in " @%+=:,./-_" for char in text)
        return " ".join(text.split()) if is_plain and families_called_by(text.partition(" ")[0]) else ""

    def _pass_shim(self, grant: Grant, command: Announced, place: int, seconds: float) -> None:
        """The shim needs a pass if the grant is gone, or is for other text."""
        if grant.lifetime is Lifetime.ONCE or command.line != grant.resource:
            lifetime = Lifetime.TIMED if is_open_ended(command.line) else Lifetime.ONCE
            shim_pass = grant._replace(resource=command.line, rule_id=command.rule_id, lifetime=lifetime)
            grants.add_pass(shim_pass._replace(kind=GrantKind.SHIM_PASS), place, seconds)

    def _record_run(self, command: Announced, seconds: float) -> None:
        text = split_target(command.line)[0]
        if not families_called_by(text.partition(" ")[0]):
            return
        run = runs.Run(text, command.rule_id, time.time() + seconds)
        if command.asks and self.grant:
            run = run._replace(approval=grants.approval_of(self.grant), target=split_target(self.grant.resource)[1])
        runs.add(self.subject.sandbox, run)

    def _needs_shell(self) -> bool:
        """Whether some rule depends on what the proxy cannot see. It can test any other on the running command."""
        rules = (rule for policy in self.snapshot.engine.policies_for(self.subject) for rule in policy.commands)
        return any(rule.finding or any(name in SHELL_CONDITIONS for name, _ in rule.when) for rule in rules)
