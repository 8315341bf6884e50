"""The detail pane: which rule decided, why, and what would change it."""

from __future__ import annotations

from contextlib import suppress

from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from ...egress.check import check_network
from ...policy.errors import SbxError
from ...policy.network.hosts import parse_target
from ...policy.text import printable
from ...store.log.events import Event, denied_by_default
from ...store.policies import packs
from ...store.snapshot import Snapshot
from ..output import short_time
from ..policy.log import shown_event
from ..policy.rule_rows import RuleRow, conditions_text, rows_with_id
from .feed import Entry


def describe(entry: Entry, snapshot: Snapshot) -> Table:
    event, rule = entry.event, _rule(entry.event, snapshot)
    found_in = f" ({event.source} policy {event.policy}, id {event.rule_id})" if event.policy else ""
    fields = {
        "What": shown_event(event),
        "Rule": "" if entry.pending else event.rule + found_in.replace(f", id {event.rule}", ""),
        "Why": event.rule if entry.pending else _why(event, rule),
        "Seen": _seen(entry),
        **_now(entry, snapshot),
        "Detail": event.detail,
    }
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="dim")
    grid.add_column(overflow="fold")
    for label, value in fields.items():
        if value:
            grid.add_row(label, Text(printable(value)))
    return grid


def _rule(event: Event, snapshot: Snapshot) -> RuleRow | None:
    policies = (*snapshot.engine.policies, *(packs.all_packs() if event.type == "command" else ()))
    named = (policy for policy in policies if policy.name == event.policy)
    return next((row for policy in named for row in rows_with_id(policy, False, event.rule_id)), None)


def _why(event: Event, rule: RuleRow | None) -> str:
    if denied_by_default(event):
        return "No rule allowed it, and the default is to deny"
    if rule is None:
        return event.reason
    if rule.description:
        return f"{rule.description} ({event.reason})" if event.reason else rule.description
    more = f" and {len(rule.resources) - 3} more" if len(rule.resources) > 3 else ""
    words = [rule.decision, ",".join(rule.methods), ", ".join(rule.resources[:3]) + more, ", ".join(rule.paths)]
    words.append(conditions_text(rule.conditions).strip())
    return "; ".join(filter(None, [event.reason, "the rule says: " + " ".join(filter(None, words))]))


def _seen(entry: Entry) -> str:
    event = entry.event
    when = short_time(event.time)
    if entry.times > 1:
        when = f"{entry.times:,} times since {short_time(entry.first_seen)}"
    sent, received = entry.transferred
    moved = f", {decimal(sent)} sent, {decimal(received)} received" if sent or received else ""
    return f"{when}, in {event.sandbox}, by {event.channel}{moved}"


def _now(entry: Entry, snapshot: Snapshot) -> dict[str, str]:
    """The log is history, so this says whether today's policy still agrees, and what would lift a refusal."""
    event = entry.event
    if entry.pending:
        return {"Keys": "a always, o once, h for an hour, x dismiss"}
    # Other refusals depend on an address or a request, which a host alone does not tell.
    if event.type == "network" and (event.verdict == "allow" or denied_by_default(event) or event.rule_id):
        with suppress(SbxError):
            target = parse_target(event.host)
            now = check_network(snapshot, event.sandbox, target)
            if not now.allowed:
                return {"Now": f"Blocked: {now.reason}"} if now.reason != event.reason else {"Try": now.remedy}
            if event.verdict != "allow":
                by_request = snapshot.engine.network(snapshot.subject(event.sandbox)).must_read(target)
                return {"Now": "HTTP rules decide each request" if by_request else f"{now.rule_id} allows the host"}
    return {}
