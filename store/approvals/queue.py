"""The requests that wait for a person, and answering them. The log's writer queues them; `grants` holds answers."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from typing import Literal, NamedTuple

from ...policy.approvals import endpoint_for
from ...policy.engine import Engine
from ...policy.errors import SbxError
from ...policy.model import (
    APPROVED,
    Cause,
    Decision,
    Grant,
    Lifetime,
    NetworkRule,
)
from ...policy.network.host_set import is_listed
from ...policy.network.hosts import Target, parse_target, split_port
from ...policy.network.remedies import rule_for_request
from ...policy.network.view import request_text
from .. import paths
from ..log.changes import record_answer
from ..log.events import Event
from ..log.reader import opened
from ..policies import local_rules
from ..policies.packs import shipped_table
from ..snapshot import Snapshot
from . import announcements, seats
from . import grants as approvals

Answer = Literal["once", "for", "always", "dismiss"]

# The longest approval for a time, which is also how long an approval for one use waits to be used.
MAX_SECONDS = 24 * 3600


class Pending(NamedTuple):
    """A refused request and its repeats. `method` and `path` are set only where HTTP rules did the refusing."""

    sandbox: str
    type: Literal["network", "command"]
    host: str
    rule_id: str
    channel: str
    method: str
    path: str
    detail: str
    times: int
    first_seen: float
    last_seen: float

    @classmethod
    def of(cls, event: Event) -> Pending:
        """The entry that the log's writer would queue for this refusal."""
        kind: Literal["network", "command"] = "network" if event.type == "network" else "command"
        about = event.rule_id, event.channel, event.method, event.path, event.detail
        return cls(event.sandbox, kind, event.host, *about, 1, event.time, event.time)

    @property
    def resource(self) -> str:
        """Exactly what an approval would open. A name lookup has no port, and stands for 443."""
        if self.type == "command":
            return self.host
        return request_text(self.target, self.method, self.path) if self.method else str(self.target)

    @property
    def key(self) -> tuple[str, str, str, str]:
        """What repeats have in common."""
        return self.sandbox, self.type, self.host, self.rule_id

    @property
    def target(self) -> Target:
        return parse_target(self.host)

    @property
    def id(self) -> str:
        """Made from the content, so that an answer can only ever be to the request that the person saw."""
        content = "\n".join((self.sandbox, self.host, self.resource, self.rule_id))
        return f"{self.type}:{hashlib.sha256(content.encode()).hexdigest()[:16]}"

    @property
    def why(self) -> str:
        if self.type == "command":
            return f"the rule {self.rule_id} asks first"
        if split_port(self.host)[1] is None:
            return "no rule allows looking up this name"
        return f"no rule allows this {'request' if self.method else 'host'}"


def waiting(snapshot: Snapshot, sandbox: str | None = None) -> list[Pending]:
    """The requests that an approval would let through, newest first."""
    own = (one for one in queued(snapshot) if sandbox in (None, one.sandbox))
    return [one for one in own if not why_not_approvable(snapshot, one)]


def held(snapshot: Snapshot) -> list[Pending]:
    """The requests whose clients are waiting for the answer now."""
    return [one for seat in seats.occupied() if (one := _narrowed(snapshot, Pending(*seat.request)))]


def can_be_approved(snapshot: Snapshot, refused: Pending) -> bool:
    """Whether a refusal that has just been made would be among those `waiting`."""
    pending = _narrowed(snapshot, refused)
    return pending is not None and not why_not_approvable(snapshot, pending)


def why_inactive(snapshot: Snapshot, sandbox: str, rule_id: str) -> str:
    """Why an answer given on this machine does not count for a rule; empty if it does."""
    engine = snapshot.engine
    if engine.governance and endpoint_for(engine.policies_for(snapshot.subject(sandbox)), rule_id):
        return f"local answers are inactive, as the endpoint of {engine.governance.organization} answers {rule_id}"
    return ""


def find(snapshot: Snapshot, text: str) -> Pending:
    """A request by its id, or by a start of its hash that no other has."""
    wanted = text.strip().lower().rpartition(":")[2]
    found = [one for one in queued(snapshot) if len(wanted) >= 4 and one.id.partition(":")[2].startswith(wanted)]
    if len(found) != 1:
        cause = "several requests have an id that starts" if found else "no waiting request has the id"
        raise SbxError(f'{cause} "{text}"', "sbx policy approval ls")
    return found[0]


def why_not_approvable(snapshot: Snapshot, pending: Pending) -> str:
    """Why an approval would not let this request through; empty if it would."""
    engine = snapshot.engine
    if engine.refusal:
        return engine.refusal.reason
    if pending.type == "command":
        return why_inactive(snapshot, pending.sandbox, pending.rule_id)
    if engine.governance:
        return f"{engine.governance.organization} manages this machine, and only it can allow a host"
    if pending.path.endswith("…"):
        return "its path is too long for the log to hold whole, so only a rule can allow it"
    now = _decide(engine, snapshot, pending)
    if now.cause is not Cause.NO_RULE:
        return "it is already allowed" if now.allowed else f"it is refused for another reason: {now.reason}"
    if is_listed(_telemetry_hosts(), pending.target):
        return "it is a known telemetry host, which only a rule opens"
    trial = Engine(engine.policies, grants=[_grant(pending)], previous=engine)
    then = _decide(trial, snapshot, pending)
    return "" if then.cause is Cause.APPROVAL else f"only a rule opens the {then.reason}"


def respond(snapshot: Snapshot, pending: Pending, answer: Answer, seconds: float = 0, *, approver: str = "") -> str:
    """Answer a request, take it off the queue, and say what was done. `seconds` goes with the answer `for`."""
    if answer == "dismiss" and (cause := why_inactive(snapshot, pending.sandbox, pending.rule_id)):
        raise SbxError(f"{pending.resource} cannot be dismissed: {cause}")
    outcome = "nothing was allowed" if answer == "dismiss" else _allow(snapshot, pending, answer, seconds)
    allowed = answer != "dismiss"
    record_answer(
        pending.sandbox, pending.resource, outcome, allowed=allowed, approver=approver, rule_id=pending.rule_id
    )
    with opened() as database:
        database.execute("DELETE FROM pending WHERE (sandbox, type, host, rule_id) = (?, ?, ?, ?)", pending.key)
    announcements.note_answer(pending.id)
    if answer == "dismiss":
        seats.dismiss(
            lambda seat: (one := _narrowed(snapshot, Pending(*seat.request))) is not None and one.id == pending.id
        )
    return outcome


@cache
def _telemetry_hosts() -> tuple[str, ...]:
    return shipped_table("telemetry-hosts").texts("hosts")


def _allow(snapshot: Snapshot, pending: Pending, answer: Answer, seconds: float) -> str:
    if cause := why_not_approvable(snapshot, pending):
        raise SbxError(f"{pending.resource} cannot be approved: {cause}")
    grant, governance = _grant(pending), snapshot.engine.governance
    if answer == "for":
        if not 0 < seconds <= MAX_SECONDS:
            raise SbxError("an approval for a time lasts more than 0s and at most 24h")
        grant = approvals.add(grant, seconds)
        return f"allowed for a time ({grant.id})"
    if answer == "once" or governance:
        grant = approvals.add(grant._replace(lifetime=Lifetime.ONCE), MAX_SECONDS)
        narrowed = f", not always, as {governance.organization} manages this machine" if governance else ""
        return f"allowed once{narrowed if answer == 'always' else ''} ({grant.id})"
    if (rule := _rule(pending)) is None:
        return f"allowed always ({approvals.add(grant._replace(lifetime=Lifetime.STANDING)).id})"
    (added,) = local_rules.add(rule, pending.sandbox)
    return f"allowed always (rule {added.rule.id} in {added.policy})"


def _grant(pending: Pending) -> Grant:
    return Grant("", pending.sandbox, approvals.kind_of(pending.type, pending.host), pending.resource, pending.rule_id)


def _rule(pending: Pending) -> NetworkRule | None:
    """A rule that allows this request and no other. None if there is no such rule, as for a path with `%2F`."""
    if pending.type == "command":
        return None
    if not pending.method:
        return NetworkRule("", "allow", (str(pending.target),), APPROVED)
    rule = rule_for_request(pending.target, pending.method, pending.path)
    return rule and rule._replace(name=APPROVED)


def _decide(engine: Engine, snapshot: Snapshot, pending: Pending) -> Decision:
    view = engine.network(snapshot.subject(pending.sandbox)._replace(audit=False))
    return view.decide(pending.target, [pending.method] if pending.method else [], pending.path)


def queued(snapshot: Snapshot, since: float = 0) -> list[Pending]:
    """The refused and the held requests, newest first, whether or not an approval would help them."""
    rows = []
    if os.path.exists(paths.log_path()):
        with opened() as database:
            rows = database.execute("SELECT * FROM pending WHERE last_seen >= ?", (since,)).fetchall()
    by_id = {one.id: one for row in rows if (one := _narrowed(snapshot, Pending(*row)))}
    for one in held(snapshot):
        earlier = by_id.get(one.id, one._replace(times=0))
        first, last = min(one.first_seen, earlier.first_seen), max(one.last_seen, earlier.last_seen)
        by_id[one.id] = one._replace(times=earlier.times + 1, first_seen=first, last_seen=last)
    return sorted(by_id.values(), key=lambda one: -one.last_seen)


def _narrowed(snapshot: Snapshot, pending: Pending) -> Pending | None:
    """Keep the method and path only if the host itself is open. None if the log's text is not a host."""
    whole_host = pending._replace(method="", path="")
    if pending.type == "command":
        return whole_host
    try:
        host_is_open = _decide(snapshot.engine, snapshot, whole_host).allowed
    except SbxError:
        return None
    return pending if host_is_open and pending.path.startswith("/") else whole_host
