"""What to do with a tunnel or a redirected connection, given its first bytes."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import Literal

from ..policy.errors import SbxError
from ..policy.model import built_in_refusal
from ..policy.network.addresses import Address
from ..policy.network.hosts import LOCALHOST, Target, normalise_host, split_port
from .attempt import Attempt, Caller, Inspection, Refused
from .dns_history import HOST_ADDRESS
from .gate import UNREADABLE, EgressGate
from .sniff import SniffResult
from .stand_ins import STAND_INS

# After `decrypt` only HTTP may follow. After `decrypt-any`, another protocol is relayed.
TunnelRoute = Literal["relay", "http", "decrypt", "decrypt-any"]

_MAKE_READABLE = "send it through HTTPS_PROXY, or give the guest the proxy's CA and create its sandbox with --trusts-ca"


def bad_request(reason: str) -> Refused:
    return Refused(built_in_refusal("bad-request", reason), 400)


def host_of(text: str) -> str:
    try:
        return normalise_host(text)
    except SbxError as error:
        raise bad_request(str(error)) from None


@lru_cache(maxsize=1024)
def require_agreement(target: Target, what: str, authority: str) -> None:
    """Refuse unless an SNI, a Host header or the like names the target. It may leave the port out."""
    if authority == target.host:
        return
    with suppress(SbxError):
        host, port = split_port(authority)
        if normalise_host(host) == target.host and port in (None, target.port):
            return
    named = authority.rpartition("@")[2][:255]
    raise Refused(built_in_refusal("host-mismatch", f"{what} names {named}, not {target.host}"))


def tunnel_attempt(gate: EgressGate, caller: Caller, target: Target) -> Attempt:
    attempt = Attempt(caller, target, "forward-bypass", forwarded=True)
    attempt.inspection = gate.inspection(attempt)
    if attempt.inspection:
        attempt.channel = "forward"
    return attempt


def redirected_attempt(gate: EgressGate, caller: Caller, address: Address, port: int, name: str | None) -> Attempt:
    """The attempt of a client that dialled an address itself.

    If it gave a name, the name is judged and resolved afresh, and the address counts for nothing: so a false name leads
    nowhere new, and an honest one works however its addresses rotate. If not, the address stands for a name that our
    resolver gave it for, or for itself.
    """
    if name is not None:
        return Attempt(caller, Target(host_of(name), port), "transparent")
    itself = LOCALHOST if address == HOST_ADDRESS else str(address)
    names = gate.dns_history.names(caller.sandbox, address)
    is_stand_in = bool(names) and address in STAND_INS
    hosts = names if is_stand_in else [*names, itself]
    attempts = [Attempt(caller, Target(host, port), "network") for host in hosts]
    attempt = next((attempt for attempt in attempts if gate.view(attempt).connect(attempt.target).allowed), attempts[0])
    attempt.addresses = None if is_stand_in or address == HOST_ADDRESS else [address]
    return attempt


def choose_route(attempt: Attempt, sniffed: SniffResult, inspection: Inspection) -> TunnelRoute:
    """Choose the route of an allowed attempt, and give it the log label to match."""
    if sniffed.kind == "bad":
        raise bad_request("the start of the connection is not valid TLS or HTTP")
    if sniffed.server_name is not None:
        require_agreement(attempt.target, "the TLS server name", sniffed.server_name)
    forwarded = attempt.forwarded
    route: TunnelRoute = "relay"
    if sniffed.kind == "http":
        route = "http"
    elif sniffed.kind == "tls" and inspection and (forwarded or attempt.caller.trusts_ca):
        # Redirection also catches a host's mail, queues and databases, which a secret for its API must not break.
        route = "decrypt" if forwarded or inspection is Inspection.REQUIRED else "decrypt-any"
    elif inspection is Inspection.REQUIRED:
        raise Refused(UNREADABLE._replace(remedy=_MAKE_READABLE) if sniffed.kind == "tls" else UNREADABLE)
    attempt.uninspected = route in ("relay", "decrypt-any")
    if forwarded:
        attempt.channel = "forward-bypass" if attempt.uninspected else "forward"
    elif sniffed.kind in ("tls", "http"):
        attempt.channel = "transparent"
    return route
