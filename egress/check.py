"""What the daemon would say of a connection, worked out without looking anything up."""

from __future__ import annotations

from ..policy.explain import network_remedy
from ..policy.model import Decision
from ..policy.network.addresses import LOOPBACK
from ..policy.network.hosts import LOCALHOST, Target, as_address
from ..store.daemon import info as daemon_info
from ..store.daemon.own_listeners import OWN_LISTENER, OwnListeners
from ..store.snapshot import Snapshot


def check_network(snapshot: Snapshot, sandbox: str, target: Target, request: tuple[str, str] | None = None) -> Decision:
    """Judge a target, or a `(method, path)` request to it. The addresses that a name resolves to are not judged."""
    subject = snapshot.subject(sandbox)
    view = snapshot.engine.network(subject)
    decision = view.request(target, *request) if request else view.connect(target)
    if decision.allowed and is_the_daemon(target):
        return OWN_LISTENER
    if decision.allowed:
        return decision
    return decision._replace(remedy=network_remedy(decision, subject, target, snapshot.engine.governance, view))


def is_the_daemon(target: Target) -> bool:
    info = daemon_info.read()
    own = OwnListeners(address for addresses in info.listeners.values() for address in addresses) if info else None
    addresses = LOOPBACK if target.host == LOCALHOST else (as_address(target.host),)
    return any(own and address and own.include(address, target.port) for address in addresses)
