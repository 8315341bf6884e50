"""Judging a logged decision again under other policies, with the functions that judged it then.

The log holds no header, body, file or environment. Where the verdict could depend on one, none is given.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address

from ...apis.decide import ApiPolicy
from ...apis.family import families, family_of, spelling_of
from ...apis.request import ApiCall, ApiRequest
from ...apis.rules import DRY_RUN, wire_lines
from ...credentials.bindings import SecretSource
from ...egress.inspection import api_policy, settings_for
from ...guard.command_policy import command_policy
from ...guard.redact import HIDDEN
from ...guard.rules.judge import Report, judge
from ...guard.rules.matching import rule_line
from ...policy.api_families import API_FAMILIES, FamilyEntry
from ...policy.api_targets import API_PREFIX, Facts, split_call, unescaped
from ...policy.approved_commands import split_target
from ...policy.commands import NO_RULE
from ...policy.engine import Engine
from ...policy.errors import SbxError
from ...policy.model import APPROVED, AUDITED, Cause, CommandRule, Decision, Subject
from ...policy.network.addresses import Address
from ...policy.network.hosts import Target, as_address, parse_target, split_port
from ...store import settings
from ...store.log.events import Event
from ...store.policies.packs import all_packs
from ...store.snapshot import Snapshot

MountJudge = Callable[[Engine, Subject, str, bool], Decision]

# With no rule's id, only these decisions came from the policies. Any other is a refusal such as `host-mismatch`.
_BY_POLICY = ("domain-blocked", "address-blocked", "path-blocked", "path-allowed", NO_RULE.rule, AUDITED, APPROVED)
_BY_RULES = (Cause.RULE, Cause.NO_RULE)
_NEEDS_CONTENT = "a changed command rule needs the content of a request"
_NEEDS_REQUEST = "an HTTP rule needs more of a request than is logged"
_CUT = "…"


class CannotJudge(Exception):
    """The error that says why a decision cannot be judged again."""


class Rejudger:
    """The judge of logged events under a `candidate` snapshot. `current` is the one that is in force."""

    def __init__(self, candidate: Snapshot, current: Snapshot, judge_mount: MountJudge) -> None:
        self._candidate, self._current, self._judge_mount = candidate, current, judge_mount
        self._apis = cache(self._api_policy)
        self._engines = current.engine, candidate.engine
        self._rules = cache(_own_rules)

    def decide(self, event: Event) -> Decision | None:
        """None if the recorded decision stands, though its rule alone does not show that. Raises `CannotJudge`."""
        if not (event.rule_id or event.rule in _BY_POLICY):
            raise CannotJudge("refused for a cause that is no rule")
        subject = self._candidate.subject(event.sandbox)
        try:
            if event.type == "network":
                return self._network(event, subject)
            if event.type == "filesystem":
                return self._mount(event, subject)
            is_call = event.host.startswith(API_PREFIX)
            return self._api_call(event, subject) if is_call else self._command(event, subject)
        except SbxError:
            raise CannotJudge("not logged in a form that can be read") from None

    def _network(self, event: Event, subject: Subject) -> Decision:
        view = self._candidate.engine.network(subject)
        if split_port(event.host)[1] is None:
            return view.lookup(parse_target(event.host).host)[0]
        target = parse_target(event.host)
        decision = view.decide(target, [event.method] if event.method else [], event.path)
        if view.connect(target).allowed and view.must_read(target) and (not event.method or _CUT in event.path):
            raise CannotJudge(_NEEDS_REQUEST)
        if not decision.allowed:
            return decision
        was_refused_request = event.verdict == "deny" and event.method and view.must_read(target)
        if (
            was_refused_request
            and self._current.engine.network(subject).request(target, event.method, event.path).allowed
        ):
            # The rules of today would not have refused it either, so a header may have named another method.
            raise CannotJudge(_NEEDS_REQUEST)
        if address := _address_in(event):
            decision = view.address_refusal(target, address) or decision
        elif event.rule == "address-blocked" and not as_address(target.host):
            raise CannotJudge("the name's address is not logged")
        if decision.allowed and event.verdict == "allow" and self._may_meet_new_rules(event, subject, target):
            raise CannotJudge(_NEEDS_CONTENT)
        return decision

    def _may_meet_new_rules(self, event: Event, subject: Subject, target: Target) -> bool:
        """A call that no rule bore on was logged as a plain request, or not read at all."""
        before, after = (self._rules(engine, subject) for engine in self._engines)
        if not any(rule.action != "allow" for rule in after - before) and not self._confines_anew(subject):
            return False
        apis = self._apis(subject)
        if event.method:
            return apis.concerns(ApiRequest(target, event.method, event.path))
        return apis.must_read(target) or any(family.inspects(target) for _, family in families())

    def _mount(self, event: Event, subject: Subject) -> Decision | None:
        if ":" in event.detail:
            # This path lay inside a workspace, and only a deny of its own would hide it.
            decision = self._candidate.engine.filesystem(subject, event.host, event.detail.partition(":")[0])
            return decision if decision.cause is Cause.RULE else NO_RULE
        return self._judge_mount(self._candidate.engine, subject, event.host, "write" in event.detail)

    def _command(self, event: Event, subject: Subject) -> Decision | None:
        text = split_target(event.host)[0]
        if event.channel != "guard" or _CUT in text:
            raise CannotJudge("the command is not logged whole")
        report = _judge_text(self._candidate, subject, text)
        decision = report.decision
        if decision.verdict == event.verdict:
            return None
        if not report.deciding.is_in_doubt and decision.cause in _BY_RULES:
            is_by_own_rule = bool(decision.rule_id) and not _is_shipped(decision)
            if is_by_own_rule and not decision.allowed:
                return decision
            # Otherwise the text alone must explain the logged decision, or a script or a plan may have brought it.
            if _judge_text(self._current, subject, text).decision.rule_id == event.rule_id:
                return decision
        raise CannotJudge("the command's verdict depends on files or variables")

    def _api_call(self, event: Event, subject: Subject) -> Decision | None:
        name, shown = split_call(event.host)
        operation, apis = unescaped(name.removeprefix(API_PREFIX)), self._apis(subject)
        entry = next((one for one in API_FAMILIES if operation.startswith(f"{one.name}:")), None)
        if entry is None or _CUT in event.host + event.path or operation.endswith("?"):
            raise CannotJudge("the API call is not logged whole")
        server, facts = parse_target(event.detail), _facts(entry, shown)
        request = ApiRequest(server, event.method, event.path, identity=facts)
        before, after = (self._rules(engine, subject) for engine in self._engines)
        if call := family_of(entry).from_log(operation, request, apis.setup(entry, server)):
            calls = [call]
        elif self._needs_content(entry, subject):
            if before == after and not self._confines_anew(subject, either_way=True):
                return None
            raise CannotJudge(_NEEDS_CONTENT)
        else:
            calls = [ApiCall(((operation,),), target=facts, writes=writes) for writes in (True, False)]
        decided = [apis.decide_call(entry, one._replace(dry_run=event.reason == DRY_RUN), server) for one in calls]
        decision, *others = (one[0].decision if one else NO_RULE for one in decided)
        if any(other.verdict != decision.verdict for other in others):
            raise CannotJudge(_NEEDS_CONTENT)
        # An exception for a running command, such as `terraform destroy`, sets the shipped rules aside as it did then.
        kept = {rule.id for rule in before & after}
        is_excepted = event.verdict == "allow" and (event.rule_id in kept or event.reason == APPROVED)
        return None if is_excepted and _is_shipped(decision) else decision

    def _needs_content(self, entry: FamilyEntry, subject: Subject) -> bool:
        """Whether some rule goes by what the logged name and target of a call do not show."""
        lines = (line for rule in self._rules(self._candidate.engine, subject) for line in wire_lines(rule, rule_line))
        if not family_of(entry).is_http or any(map(spelling_of(entry.name).shows, lines)):
            return True
        return "git" in entry.clients.split("|") and bool(self._apis(subject).rules.confinement)

    def _confines_anew(self, subject: Subject, *, either_way: bool = False) -> bool:
        before, after = ([policy.git for policy in one.policies_for(subject) if policy.git] for one in self._engines)
        return before != after and (either_way or bool(after))

    def _api_policy(self, subject: Subject) -> ApiPolicy:
        in_force = settings_for(settings.load(), self._candidate, SecretSource(), subject.sandbox)
        return api_policy(self._candidate, in_force, subject)


def _judge_text(snapshot: Snapshot, subject: Subject, logged: str) -> Report:
    """The folder and the variables of that time are gone, and those of this shell must not stand in for them."""
    text = logged.replace(HIDDEN, "x").replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r")
    policies, environment = command_policy(snapshot, subject).policies, {"HOME": os.path.expanduser("~")}
    return judge(text, policies, folder="/nonexistent", environment=environment)


def _is_shipped(decision: Decision) -> bool:
    return any(pack.name == decision.policy for pack in all_packs())


def _own_rules(engine: Engine, subject: Subject) -> frozenset[CommandRule]:
    return frozenset(rule for policy in engine.command_policies(subject) for rule in policy.commands)


def _address_in(event: Event) -> Address | None:
    """The address that was dialled, or the one that a refusal names."""
    named = event.reason.removesuffix(")").rpartition("address ")[2] if "address " in event.reason else ""
    for text in (event.detail, named):
        with suppress(ValueError):
            return ip_address(text)
    return None


def _facts(entry: FamilyEntry, shown: dict[str, str]) -> Facts:
    """The log writes `kube_namespace` as `namespace`."""
    names = {condition.rpartition("_")[2]: condition for condition in entry.conditions}
    return tuple(
        (names.get(fact, fact), unescaped(value)) for fact, listed in shown.items() for value in listed.split(",")
    )
