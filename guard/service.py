"""The daemon's side of the guard in a sandbox, which has no state folder: one JSON line in, one out.

`{"op": "policies"}` gives the sandbox's command rules. `{"op": "settle", …}` redeems an approval and logs a decision.
The line is hostile: it cannot choose its sandbox, write another type of row, name a file or read anything back.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ..policy.model import Decision, Subject, Verdict
from ..store.approvals.grants import API_PREFIX, redeem_command
from ..store.log.events import Event
from ..store.snapshot import Snapshot

MAX_LINE = 64 << 10


def answer(line: bytes, snapshot: Snapshot, subject: Subject, record: Callable[[Event], object]) -> bytes:
    reply: dict[str, Any]
    try:
        request = json.loads(line) if len(line) <= MAX_LINE else None
    except (ValueError, RecursionError):
        request = None
    match request:
        case {"op": "policies"}:
            policies, governance = snapshot.engine.command_policies(subject), snapshot.engine.governance
            reply = {
                "policies": [[policy.name, policy.source, policy.commands] for policy in policies],
                "refusal": snapshot.engine.refusal,
                "governed": snapshot.engine.governed,
                "support": governance.support_message if governance else "",
            }
        case {
            "op": "settle",
            "decision": list(fields),
            "text": str(text),
            "detail": str(detail),
            "again": str(again),
        } if _is_decision(fields):
            reply = {
                "decision": settle(
                    Decision(Verdict(fields[0]), *fields[1:7]), text, detail, again[:500], snapshot, subject, record
                )
            }
        case _:
            reply = {"error": "not a request of the guard"}
    return json.dumps(reply).encode() + b"\n"


def settle(
    decision: Decision,
    text: str,
    detail: str,
    again: str,
    snapshot: Snapshot,
    subject: Subject,
    record: Callable[[Event], object],
) -> Decision:
    """Apply any approval to a decision, and log the outcome."""
    # A command must not pass for an API call, whose approvals open the proxy.
    text, again = (f"./{one}" if one.startswith(API_PREFIX) else one for one in (text, again))
    decision = redeem_command(snapshot.engine.grants_for(subject), decision, text, again=again)
    record(Event.of(decision, subject.sandbox, "command", text, "guard", detail=detail))
    return decision


def _is_decision(fields: list[object]) -> bool:
    return (
        len(fields) in (7, 8)
        and all(isinstance(field, str) for field in fields)
        and fields[0] in ("allow", "deny", "ask")
        and fields[Decision._fields.index("source")] in ("", "local", "kit", "org")
    )
