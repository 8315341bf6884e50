"""Answering a sandbox's DNS questions under the policy."""

from __future__ import annotations

from ..policy.addresses import LOOPBACK, Address
from ..policy.errors import SbxError
from ..policy.hosts import LOCALHOST, Target, as_address, normalise_host
from ..policy.model import Decision
from ..store.events import Event
from .answers import HOST_ADDRESS
from .gate import Gate, refusal_for
from .visit import Caller, Refused

_NOT_A_NAME = Decision("deny", "bad-request", "not a valid host name")


def admit_lookup(gate: Gate, caller: Caller, name: str) -> Target:
    """Judge a question of any type, and log it if it is refused. Gives the name with a port that is open on it."""
    try:
        try:
            name = normalise_host(name)
        except SbxError:
            raise Refused(_NOT_A_NAME) from None
        if as_address(name) is not None:
            raise Refused(_NOT_A_NAME)
        snapshot = gate.refresh()
        decision, port = snapshot.engine.network(snapshot.subject(caller.sandbox)).lookup(name)
        if not decision.allowed:
            raise Refused(decision)
    except Exception as error:
        raise _logged(gate, caller, name, refusal_for(error)) from None
    return Target(name, port)


async def addresses_for(gate: Gate, caller: Caller, name: str) -> list[Address]:
    """The addresses to give for a name. Raises `Refused`, which is already logged, or `Unreachable`."""
    if name.lower().removesuffix(".") == LOCALHOST:
        return list(LOOPBACK)
    target = admit_lookup(gate, caller, name)
    found = await gate.resolver.resolve(target.host, caller.sandbox)
    # Each address is judged when it is connected to, as only then is the port known.
    given = list(dict.fromkeys(HOST_ADDRESS if one.is_loopback or one.is_unspecified else one for one in found))
    gate.answers.remember(caller.sandbox, target.host, given)
    return given


def _logged(gate: Gate, caller: Caller, name: str, refusal: Refused) -> Refused:
    gate.recorder.record(Event.of(refusal.decision, caller.sandbox, "network", name, "network", detail="DNS lookup"))
    return refusal
