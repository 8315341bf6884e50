"""Verifying the OIDC tokens that clients give as their proxy password.

PyJWT is imported on first use, so that a daemon with no identities does not load it. No error quotes a token, or
anything in one that has not been verified.
"""

from __future__ import annotations

import asyncio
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

    `is_gateway` says that the daemon listens for other machines. Only then are keys fetched before a token needs them.
    """

    def __init__(self) -> None:
        self.route = USUAL_ROUTE
        self.is_gateway = False
        self._caches: dict[Issuer, KeyCache] = {}

    async def await_keys(self, identities: Identities, token: str) -> None:
        """Fetch the issuer's keys again if none of them signed the token, as after a rotation."""
        try:
            envelope = _envelope(token)
            caches = self._caches_for(identities, envelope)
            if _claims(token, envelope, caches):
                return
        except SbxError:
            # No key would help, and `verify` says why.
            return
        # Several clusters may share the issuer's name, and one that is down must not hold up another's clients.
        for fetch in asyncio.as_completed([cache.catch_up() for cache in caches]):
            await fetch
            with suppress(SbxError):
                if _claims(token, envelope, caches):
                    return

    def verify(self, identities: Identities, token: str) -> Claims:
        """The claims of a token that one of the policy's issuers signed, and that is valid now."""
        envelope = _envelope(token)
        if not (caches := self._caches_for(identities, envelope)):
            raise SbxError("no identity has the token's issuer", 'compare its "iss" with [[identities]] in the policy')
        if claims := _claims(token, envelope, caches):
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
            {"issuer": cache.issuer.name, "keys": len(cache.keys), "error": cache.problem or None}
            for cache in self._caches.values()
        ]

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


def _claims(token: str, envelope: _Envelope, caches: list[KeyCache]) -> Claims | None:
    tried = (_verified(token, cache.issuer, key) for cache in caches for key in cache.named(envelope.key_id))
    return next(filter(None, tried), None)


@lru_cache(maxsize=_REMEMBERED)
def _verified(token: str, issuer: Issuer, key: SigningKey) -> Claims | None:
    """None unless the key signed the token, with the key's own algorithm. The caller checks the times at each use."""
    import jwt

    public = jwt.PyJWK.from_json(key.jwk)
    try:
        content = jwt.decode(
            token,
            public,
            algorithms=[public.algorithm_name],
            options={"verify_exp": False, "verify_nbf": False, "verify_iat": False, "verify_aud": False},
        )
    except jwt.PyJWTError:
        return None
    match content.get("aud"), content.get("sub"), content.get("nbf", 0), content.get("exp"):
        case str() | list() as audience, str(subject), int() | float() as not_before, int() | float() as expires:
            listed = [audience] if isinstance(audience, str) else audience
            audiences = tuple(one for one in listed if isinstance(one, str))
            return Claims(issuer, key, audiences, subject, not_before, expires)
    raise SbxError("the token lacks an audience, a subject or a time of expiry", "use an OIDC ID token")


def _check_times(claims: Claims) -> None:
    now = time.time()
    if not now < claims.expires:
        raise SbxError(f'the token of "{claims.subject}" has expired', "put a fresh one in the proxy's URL")
    if not now + CLOCK_SKEW_SECONDS >= claims.not_before:
        raise SbxError(f'the token of "{claims.subject}" is not valid yet', "check the clocks")
