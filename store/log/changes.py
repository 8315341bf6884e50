"""Events of the type `change`: what was done to the policy, the settings and the secrets, and answers to approvals.

They share the table of events with decisions, and so their order and their export. They have no counters, and no limit
but age, so no flood of decisions pushes one out. Nothing that a sandbox sends chooses an event's type.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Literal, NamedTuple

from ...policy.model import Grant
from ...policy.text import printable
from . import attribution
from .attribution import Attribution
from .events import CHANGE, Event
from .writer import WRITE_ERRORS, LogWriter, count_lost

Topic = Literal["policy", "settings", "secret", "approval"]

_LOCK_SECONDS = 3.0


class Change(NamedTuple):
    """One change. `what` says it in a line, and `how` names the command that made it, or who noticed it.

    `sandbox` is empty if the change is not for one sandbox. `allowed` is false only for an answer that refuses.
    """

    topic: Topic
    what: str
    user: str
    how: str = ""
    sandbox: str = ""
    detail: str = ""
    rule_id: str = ""
    allowed: bool = True


def write(changes: Sequence[Change]) -> None:
    """Write all or nothing. Raises one of `WRITE_ERRORS`."""
    serial = attribution.stored_serial()
    with closing(LogWriter(_LOCK_SECONDS)) as writer:
        writer.write(
            list(map(_event, changes)), attributions=[Attribution(printable(one.user, 200), serial) for one in changes]
        )


def record_answer(
    sandbox: str, resource: str, outcome: str, *, allowed: bool, approver: str = "", rule_id: str = "", how: str = ""
) -> bool:
    """Record an answer to a request. If the log cannot take it, that is counted and False given.

    `resource` is the request as the log has it, and `outcome` what became of it, such as `allowed once`. `approver` is
    by default this process's user. This waits for the disk, so the daemon calls it in a thread.
    """
    user = approver or attribution.user_name()
    try:
        write([Change("approval", f"{outcome}: {resource}", user, how, sandbox, rule_id=rule_id, allowed=allowed)])
    except WRITE_ERRORS:
        count_lost(1)
        return False
    return True


def record_withdrawal(grant: Grant) -> bool:
    """Record that this process's user took an approval back before it was spent or ran out."""
    return record_answer(grant.sandbox, grant.resource, f"withdrew {grant.id}", allowed=False, rule_id=grant.rule_id)


def _event(change: Change) -> Event:
    return Event(
        time.time(),
        printable(change.sandbox, 80),
        CHANGE,
        printable(change.what, 700),
        "host",
        "allow" if change.allowed else "deny",
        change.topic,
        printable(change.rule_id, 200),
        printable(change.how, 200),
        detail=printable(change.detail),
    )
