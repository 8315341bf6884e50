"""Which sandbox a client is."""

from __future__ import annotations

import base64
import hmac
from collections.abc import Callable
from functools import lru_cache
from ipaddress import ip_address, ip_network
from urllib.parse import unquote

from ..policy.errors import SbxError
from ..policy.identities import Claims, is_token
from ..policy.model import DEFAULT_SANDBOX, Decision, built_in_refusal
from ..policy.network.addresses import Address
from ..store.daemon.own_listeners import is_local
from ..store.sandboxes import Sandbox
from ..store.snapshot import Snapshot
from .attempt import Caller, Refused
from .tokens import TokenVerifier

# The name in the log of every client that belongs to no sandbox. No sandbox can have this name.
STRANGER = Caller("<unknown>")

_network = lru_cache(maxsize=4096)(ip_network)


@lru_cache(maxsize=4096)
def socket_address(text: str) -> Address:
    """An address as the system gives it: perhaps with a zone, or IPv4 in IPv6 form."""
    address = ip_address(text.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def identify(
    snapshot: Snapshot,
    peer: str,
    authorization: str | None = None,
    *,
    redirected: bool = False,
    tokens: TokenVerifier | None = None,
) -> Caller:
    """The sandbox with the narrowest source that holds `peer`, else the one whose token this is, else `default`.

    A local program's redirected traffic keeps the source address of the route that it would have taken, so with
    `redirected` every address of this machine counts as loopback. With `tokens`, the password may be an OIDC token.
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
    wants_token = tokens and tokens.is_gateway and not redirected and snapshot.token_sandboxes
    if authorization is not None:
        name, token = _credentials(authorization)
        sandbox = snapshot.sandboxes.get(name)
        if sandbox and sandbox.token and hmac.compare_digest(token.encode(), sandbox.token.encode()):
            return _caller(sandbox)
        # A token that was read from a file may end in a line break.
        if tokens and is_token(token := token.strip()):
            return _token_holder(snapshot, tokens, token)
        raise _no_token("wrong proxy credentials") if wants_token else _stranger("wrong proxy credentials")
    # A sidecar or a port-forward makes a remote client look local, so a gateway takes nobody's word for it.
    if wants_token:
        raise _no_token("the client gave no token")
    if address.is_loopback or (redirected and is_local(address)):
        return Caller(DEFAULT_SANDBOX)
    # A redirected client does not know of any proxy, and could not answer a 407.
    raise _stranger(f"no sandbox has the address {address}", 403 if redirected else 407)


async def await_keys(current: Callable[[], Snapshot], tokens: TokenVerifier, authorization: str) -> None:
    """Fetch what `identify` needs to verify these credentials, if they are an OIDC token whose key is not at hand."""
    if is_token(token := _credentials(authorization)[1].strip()):
        await tokens.await_keys(current().engine.identities, token)


def lapsed(snapshot: Snapshot, tokens: TokenVerifier, caller: Caller) -> Decision | None:
    """The refusal for an open connection whose OIDC token no longer makes it this caller."""
    if caller.claims is None:
        return None
    try:
        if _mapped(snapshot, caller.claims) != caller:
            raise SbxError(f'the subject "{caller.claims.subject}" now has another identity', "connect again")
        tokens.check_still_good(caller.claims)
    except SbxError as error:
        return _token_refusal(snapshot, error)
    return None


def _token_holder(snapshot: Snapshot, tokens: TokenVerifier, token: str) -> Caller:
    try:
        return _mapped(snapshot, tokens.verify(snapshot.engine.identities, token))
    except SbxError as error:
        raise Refused(_token_refusal(snapshot, error), 407) from None


def _mapped(snapshot: Snapshot, claims: Claims) -> Caller:
    identities = snapshot.engine.identities
    identity = identities.find(claims)
    if snapshot.subject(name := identity.sandbox) != identities.subjects[name]:
        message = f'a registered sandbox is also named "{name}", and has another profile or is in audit mode'
        raise SbxError(message, f"rename the identity's sandbox, or run: sbx rm {name}")
    return Caller(name, identity.trusts_ca, claims)


def _token_refusal(snapshot: Snapshot, error: SbxError) -> Decision:
    """A policy that does not load may be the one with the identities, and is then the real cause."""
    if snapshot.engine.refusal:
        return built_in_refusal("unknown-sandbox", "the proxy has no usable policy", "sbx daemon status says why")
    return built_in_refusal("unknown-sandbox", str(error), error.remedy)


def _caller(sandbox: Sandbox) -> Caller:
    return Caller(sandbox.name, sandbox.trusts_ca)


def _credentials(authorization: str) -> tuple[str, str]:
    scheme, _, encoded = authorization.strip().partition(" ")
    try:
        name, _, token = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return "", ""
    return (unquote(name), token) if scheme.lower() == "basic" else ("", "")


def _no_token(reason: str) -> Refused:
    remedy = "give an OIDC token as the password: HTTPS_PROXY=http://oidc:TOKEN@HOST:PORT"
    return Refused(built_in_refusal("unknown-sandbox", reason, remedy), 407)


def _stranger(reason: str, status: int = 407) -> Refused:
    remedy = "use the variables that sbx env NAME prints, or register the address with sbx create NAME --source CIDR"
    return Refused(built_in_refusal("unknown-sandbox", reason, remedy=remedy), status)
