"""Verifying the OIDC tokens that clients give as their proxy password.

PyJWT is imported on first use, so that a daemon with no identities does not load it. No error quotes a token, or
anything in one that has not been verified.
"""

from __future__ import annotations

import asyncio
import json
import math
import time
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from ..policy.errors import SbxError
from ..policy.identities import Claims, Issuer, SigningKey
from ..policy.identity_map import Identities
from ..store.daemon.outbound import USUAL_ROUTE
from .key_cache import KeyCache

# How far the issuer's clock may be ahead of ours. A token gets no such grace after its expiry.
CLOCK_SKEW_SECONDS = 60
# How long a connection may outlast the token that opened it, so that expiry cuts no download or streamed answer.
OVERSTAY_SECONDS = 3600
MAX_TOKEN_BYTES = 16 << 10
# Anyone can fill these caches, so they are kept small. A token that has dropped out is only verified again.
_REMEMBERED = 1024


class _Envelope(NamedTuple):
    """What a token says about who signed it. It serves only to choose among keys that the policy trusts."""

    issuer: str
    key_id: str | None


class TokenVerifier:
    """The verifier of tokens, with the keys of each issuer that it has needed. `route` is how they are fetched.

    `is_gateway` says that the daemon has no loopback listener. It then refuses every client with no token, and
    fetches keys before a token needs them.
    """

    def __init__(self) -> None:
        self.route = USUAL_ROUTE
        self.is_gateway = False
        self._caches: dict[Issuer, KeyCache] = {}
        # The issuers whose keys have been fetched since another of their name showed this key.
        self._asked: set[tuple[Issuer, SigningKey]] = set()

    async def await_keys(self, identities: Identities, token: str) -> None:
        """Fetch the issuer's keys again if those at hand do not settle who the holder is, as after a rotation."""

        def is_settled() -> bool:
            claims = self._claims(token, envelope, caches)
            return claims is not None and not identities.needs_unheard_keys(claims)

        async def catch_up(cache: KeyCache) -> None:
            # This can outlast the wait below, and then nobody would be there to take its error.
            with suppress(SbxError):
                await cache.catch_up()
                if not cache.problem and (claims := self._claims(token, envelope, caches)):
                    self._asked.add((cache.issuer, claims.key))

        # After an error no key would help, and `verify` says why.
        with suppress(SbxError):
            envelope = _envelope(token)
            caches = self._caches_for(identities, envelope)
            if is_settled():
                return
            # Several clusters may share the issuer's name, and one that is down must not hold up another's clients.
            for fetch in asyncio.as_completed([catch_up(one) for one in caches]):
                await fetch
                if is_settled():
                    return

    def verify(self, identities: Identities, token: str) -> Claims:
        """The claims of a token that one of the policy's issuers signed, and that is valid now."""
        envelope = _envelope(token)
        if not (caches := self._caches_for(identities, envelope)):
            raise SbxError("no identity has the token's issuer", 'compare its "iss" with [[identities]] in the policy')
        if claims := self._claims(token, envelope, caches):
            _check_times(claims)
            return claims
        if any(cache.problem and not cache.named(envelope.key_id) for cache in caches):
            raise SbxError(f"the keys of {envelope.issuer} cannot be fetched", "the daemon's messages say why")
        raise SbxError(f"the token is not signed with a key of {envelope.issuer}", "use a token that it issued")

    def check_still_good(self, claims: Claims) -> None:
        """Raise once a connection that was opened with these claims must end."""
        if time.time() >= claims.expires + OVERSTAY_SECONDS:
            raise SbxError(f'the token of "{claims.subject}" expired over an hour ago', "connect with a fresh one")
        if claims.issuer not in self._caches or claims.key not in self._caches[claims.issuer].keys:
            raise SbxError(f'the key that signed the token of "{claims.subject}" is no longer known')

    @property
    def in_use(self) -> bool:
        return self.is_gateway or bool(self._caches)

    def keep_fresh(self, identities: Identities) -> None:
        """Call this often. It starts the fetches that are due, and forgets issuers that the policy has dropped."""
        wanted = (issuer for issuer in identities.issuers if self.is_gateway or issuer in self._caches)
        self._caches = {issuer: self._cache(issuer) for issuer in wanted}
        for cache in self._caches.values():
            cache.refresh_if_due()

    def status(self) -> list[dict[str, object]]:
        return [
            {
                "issuer": cache.issuer.name,
                "source": cache.issuer.keys.partition("?")[0] or "discovery",
                "keys": len(cache.keys),
                "error": cache.problem or None,
            }
            for cache in self._caches.values()
        ]

    def _claims(self, token: str, envelope: _Envelope, caches: list[KeyCache]) -> Claims | None:
        tried = (_verified(token, cache.issuer, key) for cache in caches for key in cache.named(envelope.key_id))
        if not (verified := list(filter(None, tried))):
            return None
        first, signers = verified[0], {claims.issuer for claims in verified}
        others = [cache.issuer for cache in caches if cache.issuer != first.issuer]
        unheard = (one for one in others if one not in signers and (one, first.key) not in self._asked)
        return first._replace(also_by=tuple(one for one in others if one in signers), unheard=tuple(unheard))

    def _caches_for(self, identities: Identities, envelope: _Envelope) -> list[KeyCache]:
        return [self._cache(issuer) for issuer in identities.issuers if issuer.name == envelope.issuer]

    def _cache(self, issuer: Issuer) -> KeyCache:
        if issuer not in self._caches:
            self._caches[issuer] = KeyCache(issuer, partial(self._fetch, issuer))
        return self._caches[issuer]

    def _fetch(self, issuer: Issuer) -> tuple[SigningKey, ...]:
        from . import issuer_keys

        return issuer_keys.fetch(issuer, self.route)


@lru_cache(maxsize=_REMEMBERED)
def _envelope(token: str) -> _Envelope:
    import jwt

    if len(token) > MAX_TOKEN_BYTES:
        raise SbxError(f"the token is larger than the limit of {MAX_TOKEN_BYTES >> 10} KiB")
    try:
        parts = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, TypeError, RecursionError):
        raise SbxError("the token is malformed") from None
    if not isinstance(issuer := parts["payload"].get("iss"), str):
        raise SbxError("the token names no issuer")
    return _Envelope(issuer, parts["header"].get("kid"))


@lru_cache(maxsize=_REMEMBERED)
def _verified(token: str, issuer: Issuer, key: SigningKey) -> Claims | None:
    """None unless the key signed the token, with the key's own algorithm. The caller checks the times at each use."""
    import jwt

    from .issuer_keys import ALGORITHMS

    public = jwt.PyJWK.from_json(key.jwk)
    # An RSA key that names no algorithm may be used with any of RSA's.
    is_any_rsa = public.key_type == "RSA" and "alg" not in json.loads(key.jwk)
    algorithms = [name for name in ALGORITHMS if name[:2] in ("RS", "PS")] if is_any_rsa else [public.algorithm_name]
    try:
        content = json.loads(jwt.PyJWS().decode(token, public.key, algorithms=algorithms))
    except jwt.PyJWTError:
        return None
    match content.get("aud"), content.get("sub"), content.get("nbf") or 0, content.get("exp"):
        case str() | list() as audience, str(subject), int() | float() as not_before, int() | float() as expires:
            listed = [audience] if isinstance(audience, str) else audience
            audiences = tuple(one for one in listed if isinstance(one, str))
            return Claims(issuer, key, audiences, subject, not_before, expires)
    raise SbxError("the token lacks an audience, a subject or a time of expiry", "use an OIDC ID token")


def _check_times(claims: Claims) -> None:
    now = time.time()
    # Written so that a time of NaN or infinity fails too.
    if not now < claims.expires < math.inf:
        raise SbxError(f'the token of "{claims.subject}" has expired', "put a fresh one in the proxy's URL")
    if not now + CLOCK_SKEW_SECONDS >= claims.not_before:
        raise SbxError(f'the token of "{claims.subject}" is not valid yet', "check the clocks")
