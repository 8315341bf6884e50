"""Answering a sandbox's DNS questions under the policy."""

from __future__ import annotations

import socket

from ..policy.errors import SbxError
from ..policy.model import Cause, Decision, built_in_refusal
from ..policy.network.addresses import LOOPBACK, Address
from ..policy.network.hosts import LOCALHOST, Target, as_address, is_localhost, normalise_host
from ..store.log.events import Event
from .attempt import Caller, Refused, Unreachable
from .dns_history import HOST_ADDRESS
from .errors import refusal_for
from .gate import REMOVED, EgressGate
from .stand_ins import stand_in_for

_NOT_A_NAME = built_in_refusal("bad-request", "not a valid host name")
# A reason other than the default deny's own keeps the lookup out of the approval queue.
_STOOD_IN = "no rule allows this name; given a stand-in address"


def check_lookup(gate: EgressGate, caller: Caller, name: str) -> Target:
    """Judge a question of any type, and log it if it is refused. Gives the name with a port that is open on it."""
    return _judge(gate, caller, name, wants_address=False)[0]


async def addresses_for(gate: EgressGate, caller: Caller, name: str) -> list[Address]:
    """The addresses to give for a name. Raises `Refused`, which is already logged, or `Unreachable`."""
    if is_localhost(name.lower().removesuffix(".")):
        return list(LOOPBACK)
    target, is_allowed = _judge(gate, caller, name, wants_address=True)
    given: list[Address] = []
    if is_allowed or target.host == LOCALHOST:
        given = await _real_addresses(gate, caller, target)
    given = given or [stand_in_for(gate.dns_history, caller.sandbox, target.host)]
    gate.dns_history.remember(caller.sandbox, target.host, given)
    return given


def _judge(gate: EgressGate, caller: Caller, name: str, *, wants_address: bool) -> tuple[Target, bool]:
    """The name with a port, and whether it is allowed. One that is not is refused, unless it can wait for its port."""
    try:
        try:
            name = normalise_host(name)
        except SbxError:
            raise Refused(_NOT_A_NAME) from None
        if as_address(name) is not None:
            raise Refused(_NOT_A_NAME)
        snapshot = gate.refresh()
        if not snapshot.has_sandbox(caller.sandbox):
            raise Refused(REMOVED)
        decision, port = snapshot.engine.network(snapshot.subject(caller.sandbox)).lookup(name)
        if not decision.allowed and not (wants_address and _waits_for_port(gate, name, decision)):
            raise Refused(decision)
    except Exception as error:
        raise log_refused_lookup(gate, caller, name, refusal_for(error)) from None
    if not decision.allowed and name != LOCALHOST:
        log_refused_lookup(gate, caller, name, Refused(decision._replace(reason=_STOOD_IN)))
    return Target(name, port), decision.allowed


def _waits_for_port(gate: EgressGate, name: str, refusal: Decision) -> bool:
    """Whether to answer all the same, and refuse the connection that follows, so that an approval can name its port."""
    # A client gives up on a lookup within seconds, so it is the connection that waits for an approval.
    return refusal.cause is Cause.NO_RULE and (
        name == LOCALHOST or gate.settings.current().dns_stand_ins or gate.may_wait(Refused(refusal))
    )


async def _real_addresses(gate: EgressGate, caller: Caller, target: Target) -> list[Address]:
    """Empty if the name is left to the upstream proxy: behind one, outside names often resolve only there."""
    try:
        found = await gate.resolver.resolve(target.host, caller.sandbox)
    except Unreachable:
        if gate.upstream_proxy_for(target):
            return []
        raise
    # A redirected connection always seems to succeed, so a client would never go on from IPv6 to IPv4 by itself.
    found = [address for address in found if _has_route(address)] or found
    # Each address is judged when it is connected to, as only then is the port known.
    return list(dict.fromkeys(HOST_ADDRESS if one.is_loopback or one.is_unspecified else one for one in found))


def _has_route(address: Address) -> bool:
    """Connecting a datagram socket asks the routing table, and sends nothing."""
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.connect((str(address), 9))
    except OSError:
        return False
    return True


def log_refused_lookup(gate: EgressGate, caller: Caller, name: str, refusal: Refused) -> Refused:
    gate.recorder.record(Event.of(refusal.decision, caller.sandbox, "network", name, "network", detail="DNS lookup"))
    return refusal
