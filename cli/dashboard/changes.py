"""What the dashboard's keys do to the policy, and how each is undone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from ...policy.errors import SbxError
from ...policy.model import NetworkRule, Subject
from ...policy.network.addresses import carried, classify
from ...policy.network.hosts import Target, as_address, bracketed, parse_target
from ...policy.network.http_limited_hosts import HttpLimitedHosts
from ...policy.network.remedies import network_remedy
from ...store.approvals import grants as approvals
from ...store.approvals import queue as approval_queue
from ...store.approvals.queue import Answer, Pending
from ...store.log.changes import record_withdrawal
from ...store.log.events import Event
from ...store.policies import local_rules
from ...store.policies.edit import local_path
from ...store.snapshot import known_sandbox, load_snapshot

HOUR = 3600


class Change(NamedTuple):
    """What a key did, in a line for the user, and how to take it back. `undo` is None when nothing was changed."""

    summary: str
    undo: Callable[[], None] | None = None


def rule_on_host(event: Event, decision: Literal["allow", "deny"], everywhere: bool) -> Change:
    """Add a rule on an event's host: an allow for the one port that was asked for, or a deny for every port."""
    if event.type != "network":
        raise SbxError("one key allows or denies hosts only", f"sbx policy {decision} {event.type} --help")
    # The sandbox chose this text. Read as a target, it can be one host but never a wildcard or a range.
    target = parse_target(event.host)
    sandbox = None if everywhere else known_sandbox(event.sandbox)
    if decision == "allow":
        _check_allow(target, event.sandbox, everywhere)
    resource = str(target) if decision == "allow" else bracketed(target.host)
    (added,) = local_rules.add(NetworkRule("", decision, (resource,)), sandbox)
    what = f"{resource} for {sandbox or 'all sandboxes'}"
    if not added.is_new:
        return Change(f"A rule already says: {decision} {what}")
    summary = f"{'Allowed' if decision == 'allow' else 'Denied'} {what}"
    return Change(summary, lambda: local_rules.remove(local_path(sandbox), "network", [added.rule.id]))


def answer(pending: Pending, how: Answer) -> Change:
    before = _granted(pending)
    outcome = approval_queue.respond(load_snapshot(), pending, how, HOUR)
    new = _granted(pending) - before

    def undo() -> None:
        for stored in approvals.granted():
            if stored.grant.id.startswith(tuple(new)) and approvals.remove(stored.grant):
                record_withdrawal(stored.grant)
        if rules := new & _granted(pending):
            local_rules.remove(local_path(pending.sandbox), "network", rules)

    return Change(f"{pending.resource} in {pending.sandbox}: {outcome}", undo if new else None)


def _granted(pending: Pending) -> set[str]:
    """The ids of the sandbox's own grants and rules."""
    engine = load_snapshot().engine
    own = (policy for policy in engine.policies if policy.file == local_path(pending.sandbox))
    grants = {grant.id for grant in engine.grants if grant.sandbox == pending.sandbox}
    return grants | {rule.id for policy in own for rule in policy.network}


def _check_allow(target: Target, sandbox: str, everywhere: bool) -> None:
    """Refuse an allow that would have no effect, or that opens too much to be given with a single key."""
    snapshot = load_snapshot()
    subject = snapshot.subject(sandbox)._replace(audit=False)
    if governance := snapshot.engine.governance:
        raise SbxError(f"{governance.organization} manages this machine, and only it can allow a host")
    address = as_address(target.host)
    if address and any(classify(inner).kind == "metadata" for inner in carried(address)):
        raise SbxError(f"{target.host} gives out cloud credentials", f"sbx policy allow network {target}")
    now = snapshot.engine.network(subject).connect(target)
    if not now.allowed and now.rule_id:
        raise SbxError(f"{target} is {now.reason}, and a deny always wins", network_remedy(now, subject, target))
    if HttpLimitedHosts(snapshot.engine, subject).on(target):
        raise SbxError(f"HTTP rules decide each request to {target}", "answer the request on the Approvals page")
    if everywhere:
        if HttpLimitedHosts(snapshot.engine, None).on(target):
            raise SbxError(f"HTTP rules bound {target} in another sandbox", f"a, to allow it in {sandbox} only")
        now = snapshot.engine.network(Subject("")).connect(target)
    if now.allowed and now.policy:
        raise SbxError(f"{target} is already allowed, by {now.rule_id} in {now.policy}")
