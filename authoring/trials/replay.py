"""Replaying the log under other policies, to find the decisions that would change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...policy.model import APPROVED, Cause, Decision, Verdict
from ...store.log import reader
from ...store.log.events import Event
from .rejudging import CannotJudge, Rejudger

_DECISIONS = ("network", "command", "filesystem")


class Change(NamedTuple):
    """Like decisions that would get another verdict. `was` is `approved` where a person let them through."""

    sandbox: str
    type: str
    resource: str
    was: str
    verdict: str
    rule: str
    rule_id: str


class Replay(NamedTuple):
    """How many decisions were logged, how often each change would occur, and why others were not judged."""

    total: int
    changes: Counter[Change]
    not_judged: Counter[str]


def replay(rejudger: Rejudger, since: float) -> Replay:
    like_events = Counter(event._replace(time=0.0) for event in _events(since))
    found = Replay(like_events.total(), Counter(), Counter())
    for event, times in like_events.items():
        try:
            decision = rejudger.decide(event)
        except CannotJudge as cause:
            found.not_judged[str(cause)] += times
            continue
        was = APPROVED if APPROVED in (event.rule, event.reason) and event.verdict == "allow" else event.verdict
        if decision and _differs(was, decision):
            is_request = event.type == "network" and event.method
            resource = f"{event.method} {event.host}{event.path}" if is_request else event.host
            rule = decision.reason if decision.cause is Cause.NO_RULE and decision.reason else decision.rule
            found.changes[
                Change(event.sandbox, event.type, resource, was, decision.verdict, rule, decision.rule_id)
            ] += times
    return found


def _differs(was: str, decision: Decision) -> bool:
    """What was approved changes only if no approval could let it through any more."""
    if was == APPROVED:
        return decision.verdict is Verdict.DENY and decision.cause is not Cause.NO_RULE
    return decision.verdict != was


def _events(since: float) -> Iterator[Event]:
    cursor = 0
    while page := reader.events_after(cursor, reader.Filter(since=since)):
        yield from (one.event for one in page if one.event.type in _DECISIONS)
        cursor = page[-1].id
