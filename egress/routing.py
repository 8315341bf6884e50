"""What to do with a tunnel or a redirected connection, given its first bytes."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal

from ..policy.errors import SbxError
from ..policy.model import Decision
from ..policy.network.addresses import Address
from ..policy.network.hosts import LOCALHOST, Target, normalise_host, split_port
from .attempt import Caller, Reading, Refused, Visit
from .dns_history import HOST_ADDRESS
from .gate import UNREADABLE, Gate
from .sniff import Opening

Route = Literal["relay", "http", "decrypt"]


def bad_request(reason: str) -> Refused:
    return Refused(Decision("deny", "bad-request", reason), 400)


def host_of(text: str) -> str:
    try:
        return normalise_host(text)
    except SbxError as error:
        raise bad_request(str(error)) from None


def require_agreement(target: Target, what: str, authority: str) -> None:
    """Refuse unless an SNI, a Host header or the like names the target. It may leave the port out."""
    if authority == target.host:
        return
    with suppress(SbxError):
        host, port = split_port(authority)
        if normalise_host(host) == target.host and port in (None, target.port):
            return
    named = authority.rpartition("@")[2][:255]
    raise Refused(Decision("deny", "host-mismatch", f"{what} names {named}, not {target.host}"))


def tunnel_visit(gate: Gate, caller: Caller, target: Target) -> Visit:
    visit = Visit(caller, target, "forward-bypass")
    if gate.reading(visit):
        visit.proxy = "forward"
    return visit


def redirected_visit(gate: Gate, caller: Caller, address: Address, port: int, name: str | None) -> Visit:
    """The visit of a client that dialled an address itself.

    If it gave a name, the name is judged and resolved afresh, and the address counts for nothing: so a false name leads
    nowhere new, and an honest one works however its addresses rotate. If not, the address stands for a name that our
    resolver gave it for, or for itself.
    """
    if name is not None:
        return Visit(caller, Target(host_of(name), port), "transparent")
    itself = LOCALHOST if address == HOST_ADDRESS else str(address)
    hosts = (*gate.answers.names(caller.sandbox, address), itself)
    visits = [Visit(caller, Target(host, port), "network") for host in hosts]
    visit = next((visit for visit in visits if gate.view(visit).connect(visit.target).allowed), visits[0])
    visit.addresses = None if address == HOST_ADDRESS else [address]
    return visit


def choose_route(visit: Visit, opening: Opening, reading: Reading) -> Route:
    """Choose for an admitted visit, and label it to match."""
    if opening.kind == "bad":
        raise bad_request("the start of the connection is not valid TLS or HTTP")
    if opening.server_name is not None:
        require_agreement(visit.target, "the TLS server name", opening.server_name)
    forwarded = visit.proxy in ("forward", "forward-bypass")
    route: Route = "relay"
    if opening.kind == "http":
        route = "http"
    elif opening.kind == "tls" and reading and (forwarded or (reading is Reading.REQUIRED and visit.caller.trusts_ca)):
        route = "decrypt"
    elif reading is Reading.REQUIRED:
        raise Refused(UNREADABLE if forwarded else UNREADABLE._replace(remedy="send it through HTTPS_PROXY"))
    visit.blind = route == "relay"
    if forwarded:
        visit.proxy = "forward-bypass" if visit.blind else "forward"
    elif opening.kind in ("tls", "http"):
        visit.proxy = "transparent"
    return route
