"""Which sandbox a client is."""

from __future__ import annotations

import base64
import hmac
from functools import lru_cache
from ipaddress import ip_address, ip_network
from urllib.parse import unquote

from ..policy.model import DEFAULT_SANDBOX, built_in_refusal
from ..policy.network.addresses import Address
from ..store.daemon.own_listeners import is_local
from ..store.sandboxes import Sandbox
from ..store.snapshot import Snapshot
from .attempt import Caller, Refused

# The name in the log of every client that belongs to no sandbox. No sandbox can have this name.
STRANGER = Caller("<unknown>")

_network = lru_cache(maxsize=4096)(ip_network)


@lru_cache(maxsize=4096)
def socket_address(text: str) -> Address:
    """An address as the system gives it: perhaps with a zone, or IPv4 in IPv6 form."""
    address = ip_address(text.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def identify(snapshot: Snapshot, peer: str, authorization: str | None = None, *, redirected: bool = False) -> Caller:
    """The sandbox with the narrowest source that holds `peer`, else the one whose token this is, else `default`.

    A local program's redirected traffic keeps the source address of the route that it would have taken, so with
    `redirected` every address of this machine counts as loopback.
    """
    address = socket_address(peer)
    holders = [
        (network.prefixlen, sandbox.name)
        for sandbox in snapshot.sandboxes.values()
        for network in map(_network, sandbox.sources)
        if address in network
    ]
    if holders:
        return _caller(snapshot.sandboxes[max(holders)[1]])
    if authorization is not None:
        name, token = _credentials(authorization)
        sandbox = snapshot.sandboxes.get(name)
        if sandbox and sandbox.token and hmac.compare_digest(token.encode(), sandbox.token.encode()):
            return _caller(sandbox)
        raise _stranger("wrong proxy credentials")
    if address.is_loopback or (redirected and is_local(address)):
        return Caller(DEFAULT_SANDBOX)
    # A redirected client does not know of any proxy, and could not answer a 407.
    raise _stranger(f"no sandbox has the address {address}", 403 if redirected else 407)


def _caller(sandbox: Sandbox) -> Caller:
    return Caller(sandbox.name, sandbox.trusts_ca)


def _credentials(authorization: str) -> tuple[str, str]:
    scheme, _, encoded = authorization.strip().partition(" ")
    try:
        name, _, token = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return "", ""
    return (unquote(name), token) if scheme.lower() == "basic" else ("", "")


def _stranger(reason: str, status: int = 407) -> Refused:
    remedy = "use the variables that sbx env NAME prints, or register the address with sbx create NAME --source CIDR"
    return Refused(built_in_refusal("unknown-sandbox", reason, remedy=remedy), status)
