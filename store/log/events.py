"""The one kind of record that every decision becomes."""

import time
from typing import Literal, NamedTuple, Protocol, Self

from ...policy.model import (
    AUDITED,
    DEFAULT_DENY,
    Decision,
)
from ...policy.text import printable

EventType = Literal["network", "command", "filesystem", "change"]
Channel = Literal[
    "forward", "forward-bypass", "transparent", "network", "browser-open", "guard", "mount", "ssh-agent", "host"
]

# The type of the events that are no decisions. See `changes`.
CHANGE: EventType = "change"


class Event(NamedTuple):
    """`host` is `host:port` for a connection, a name for a lookup, a command's text, or a path. Never a secret."""

    time: float
    sandbox: str
    type: EventType
    host: str
    channel: Channel
    verdict: str
    rule: str
    rule_id: str = ""
    reason: str = ""
    policy: str = ""
    source: str = ""
    method: str = ""
    path: str = ""
    detail: str = ""

    @classmethod
    def of(
        cls,
        decision: Decision,
        sandbox: str,
        type: EventType,
        host: str,
        channel: Channel,
        *,
        method: str = "",
        path: str = "",
        detail: str = "",
    ) -> Self:
        """Record a decision now. Text is made printable and bounded here, so that no reader has to."""
        return cls(
            time.time(),
            printable(sandbox, 80),
            type,
            printable(host, 500),
            channel,
            decision.verdict,
            printable(decision.rule, 200),
            printable(decision.rule_id, 200),
            printable(decision.reason, 500),
            printable(decision.policy, 200),
            decision.source,
            printable(method, 32),
            printable(path, 500),
            printable(detail),
        )


class Logged(Protocol):
    """A decision as the log holds it: an event, or a counter of like events."""

    @property
    def rule(self) -> str: ...
    @property
    def rule_id(self) -> str: ...
    @property
    def reason(self) -> str: ...


# Version 1 of the log has no column for a decision's cause, so only these two functions read it back from the text.
def denied_by_default(logged: Logged) -> bool:
    return not logged.rule_id and logged.reason == DEFAULT_DENY


def matched_no_rule(logged: Logged) -> bool:
    """Whether it was denied by default, or would have been but for audit mode."""
    return denied_by_default(logged) or (not logged.rule_id and logged.rule == AUDITED)
