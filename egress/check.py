"""What the daemon would say of a connection or a request, by its own functions. Nothing is looked up or spent."""

from __future__ import annotations

from typing import NamedTuple

from ..apis.request import ApiRequest
from ..credentials.bindings import SecretSource, identity_of
from ..policy.api_targets import Facts
from ..policy.model import Decision, Subject, built_in_refusal
from ..policy.network.hosts import Target
from ..policy.network.remedies import network_remedy, refused_request
from ..policy.network.view import known_addresses
from ..store import settings
from ..store.daemon import info as daemon_info
from ..store.daemon.own_listeners import OwnListeners
from ..store.snapshot import Snapshot
from .attempt import Caller, Request, body_too_long

_SSH_PORT = 22


class RequestCheck(NamedTuple):
    """The decision on an HTTP request, with the API operation and its target, if a command rule decided."""

    decision: Decision
    operation: str = ""
    target: Facts = ()


def check_network(snapshot: Snapshot, sandbox: str, target: Target, request: Request | None = None) -> Decision:
    """Judge a target, or a request to it, by the network rules. The addresses of a name are not judged."""
    subject = snapshot.subject(sandbox)
    view = snapshot.engine.network(subject)
    methods, path = request or ((), "")
    decision = view.decide(target, methods, path, _daemon_listeners().include)
    if decision.allowed:
        return _ssh_refusal(snapshot, subject, target) or decision
    refused = refused_request(view, target, methods, path)
    remedy = network_remedy(decision, subject, target, snapshot.engine.governance, view, refused)
    return decision._replace(remedy=remedy)


def _ssh_refusal(snapshot: Snapshot, subject: Subject, target: Target) -> Decision | None:
    """The daemon refuses ssh to a confined host once it sees the protocol. Here the port stands for that."""
    if target.port != _SSH_PORT or not any(policy.git for policy in snapshot.engine.policies_for(subject)):
        return None
    from .inspection import api_policy

    if not api_policy(snapshot, settings.load(), subject).must_read(target):
        return None
    return built_in_refusal("unreadable", "git is confined, and ssh cannot be read", remedy="use an HTTPS remote")


def check_request(snapshot: Snapshot, sandbox: str, request: ApiRequest, *, encrypted: bool) -> RequestCheck:
    """Judge a request as if it were sent from `sbx run`: by the network rules, and then as an API call."""
    # These load the API families and the packs, which a check of a host does without.
    from .inspection import api_policy, decide_inspection, settings_for

    target, subject = request.target, snapshot.subject(sandbox)
    decision = check_network(snapshot, sandbox, target, Request.of(request.method, request.path, request.headers))
    if not decision.allowed:
        return RequestCheck(decision)
    secrets, view = SecretSource(), snapshot.engine.network(subject)
    policy = api_policy(snapshot, settings_for(settings.load(), snapshot, secrets, sandbox), subject)
    if encrypted and not decide_inspection(view, policy, secrets, Caller(sandbox, trusts_ca=True), target):
        return RequestCheck(decision)
    if encrypted:
        request = request._replace(identity=identity_of(request, secrets.bound_to(sandbox, target)))
    # The proxy reads no more of a body than the families ask for.
    limit = policy.body_limit(request)
    if limit and len(request.body) > limit:
        request = request._replace(body=b"", complete=False)
    elif not limit:
        request = request._replace(body=b"")
    decided = policy.decide(request)
    if not request.complete and all(one.decision.allowed for one in decided):
        return RequestCheck(body_too_long(limit))
    if not decided:
        return RequestCheck(decision)
    return RequestCheck(decided[0].decision, decided[0].operation, decided[0].target)


def is_the_daemon(target: Target) -> bool:
    listeners = _daemon_listeners()
    return any(listeners.include(address, target.port) for address in known_addresses(target))


def _daemon_listeners() -> OwnListeners:
    info = daemon_info.read()
    return OwnListeners(address for bound in info.listeners.values() for address in bound) if info else OwnListeners()
