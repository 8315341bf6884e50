"""Answering a sandbox's DNS questions under the policy."""

from __future__ import annotations

import socket

from ..policy.errors import SbxError
from ..policy.model import built_in_refusal
from ..policy.network.addresses import LOOPBACK, Address
from ..policy.network.hosts import Target, as_address, is_localhost, normalise_host
from ..store.log.events import Event
from .attempt import Caller, Refused
from .dns_history import HOST_ADDRESS
from .errors import refusal_for
from .gate import REMOVED, EgressGate

_NOT_A_NAME = built_in_refusal("bad-request", "not a valid host name")


def check_lookup(gate: EgressGate, caller: Caller, name: str) -> Target:
    """Judge a question of any type, and log it if it is refused. Gives the name with a port that is open on it."""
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
        if not decision.allowed:
            raise Refused(decision)
    except Exception as error:
        raise log_refused_lookup(gate, caller, name, refusal_for(error)) from None
    return Target(name, port)


async def addresses_for(gate: EgressGate, caller: Caller, name: str) -> list[Address]:
    """The addresses to give for a name. Raises `Refused`, which is already logged, or `Unreachable`."""
    if is_localhost(name.lower().removesuffix(".")):
        return list(LOOPBACK)
    target = check_lookup(gate, caller, name)
    found = await gate.resolver.resolve(target.host, caller.sandbox)
    # A redirected connection always seems to succeed, so a client would never go on from IPv6 to IPv4 by itself.
    found = [address for address in found if _has_route(address)] or found
    # Each address is judged when it is connected to, as only then is the port known.
    given = list(dict.fromkeys(HOST_ADDRESS if one.is_loopback or one.is_unspecified else one for one in found))
    gate.dns_history.remember(caller.sandbox, target.host, given)
    return given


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
