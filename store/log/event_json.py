"""An event as JSON, for `sbx policy log --events --json` and `sbx daemon start --log-stdout`."""

from __future__ import annotations

from datetime import datetime

from ...policy.approved_commands import split_line
from .events import CHANGE
from .reader import LoggedEvent


def host_json(logged: str) -> dict[str, object]:
    host, target = split_line(logged)
    return {"host": host, "target": target} if target else {"host": host}


def event_json(logged: LoggedEvent) -> dict[str, object]:
    """A change has all the keys of a decision, so that one reader does for both."""
    event = logged.event
    return {
        "id": logged.id,
        "time": datetime.fromtimestamp(event.time).astimezone().isoformat(timespec="microseconds"),
        "sandbox_id": event.sandbox,
        "type": event.type,
        **({"host": event.host} if event.type == CHANGE else host_json(event.host)),
        "proxy_type": event.channel,
        "verdict": event.verdict,
        "allowed": event.verdict == "allow",
        "rule": event.rule,
        "rule_id": event.rule_id,
        "reason": event.reason,
        "policy": event.policy,
        "source": event.source,
        "method": event.method,
        "path": event.path,
        "detail": event.detail,
        "bytes_sent": logged.sent,
        "bytes_received": logged.received,
        "user": logged.user,
        "bundle_serial": logged.serial,
    }
