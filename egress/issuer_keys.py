"""Getting the public keys of an issuer of tokens. All of it blocks, so the daemon calls it from a thread.

Where the keys are comes from the policy alone, and never from a token.
"""

from __future__ import annotations

import json
import os
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jwt

from ..policy.errors import SbxError
from ..policy.identities import OWN_CLUSTER, Issuer, SigningKey, is_token
from ..policy.network.hosts import Target
from ..store import blocked_keys, files
from ..store.daemon.outbound import OutboundRoute
from ..store.policies.identities import is_https
from ..system import http_client

# Only those with a public key. With any other, whoever can read the keys could sign.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
TIMEOUT_SECONDS = 10
MAX_BYTES = 1 << 20
_MIN_RSA_BITS = 2048
_KEY_FIELDS = ("kty", "alg", "crv", "n", "e", "x", "y")
_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def fetch(issuer: Issuer, route: OutboundRoute) -> tuple[SigningKey, ...]:
    """The issuer's signing keys. An empty list is an answer too: it has withdrawn them all."""
    try:
        listed = _key_set(issuer, route).get("keys")
    except http_client.FAILURES as error:
        raise SbxError(http_client.describe_failure(error)) from None
    if not isinstance(listed, list):
        raise SbxError('the document has no "keys", so it is not a JSON Web Key Set')
    return tuple(filter(None, map(_signing_key, listed)))


def _key_set(issuer: Issuer, route: OutboundRoute) -> dict[str, Any]:
    if issuer.keys.startswith("/"):
        return _parse(files.read_text(issuer.keys).encode())
    if issuer.keys == OWN_CLUSTER:
        issuer, route = _own_cluster(issuer), OutboundRoute(lambda _: None)
    tls, url = _trust(issuer, route), issuer.keys
    if not url:
        address = f"{issuer.name.rstrip('/')}/.well-known/openid-configuration"
        discovered = _download(address, tls, route.proxies(address))
        if discovered.get("issuer") != issuer.name:
            raise SbxError("its discovery document names another issuer")
        if not is_https(url := str(discovered.get("jwks_uri"))):
            raise SbxError('its discovery document has no https "jwks_uri"')
    return _download(url, tls, route.proxies(url), _login(issuer))


def _own_cluster(issuer: Issuer) -> Issuer:
    """Every service account may read its cluster's keys. The pod's own token goes to that server and no other."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not host:
        raise SbxError("this daemon is not in a Kubernetes pod")
    url = f"https://{Target(host, int(port))}/openid/v1/jwks"
    return Issuer(issuer.name, url, f"{_SERVICE_ACCOUNT}/ca.crt", f"{_SERVICE_ACCOUNT}/token")


def _trust(issuer: Issuer, route: OutboundRoute) -> ssl.SSLContext:
    if not issuer.ca_file:
        return http_client.tls_context(route.ca_files)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Unlike Python's default context, this one takes a cluster's CA that lacks some extensions, as kubectl does.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        tls.load_verify_locations(cadata=files.read_text(issuer.ca_file).encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise SbxError(f"{issuer.ca_file} holds no PEM certificate") from None
    return tls


def _login(issuer: Issuer) -> dict[str, str]:
    """The file is read for each fetch, as it rotates. Only a JWT is sent, so a policy cannot send off any file."""
    if not issuer.token_file:
        return {}
    if not is_token(token := files.read_text(issuer.token_file).strip()):
        raise SbxError(f"{issuer.token_file} holds no JSON Web Token")
    return {"Authorization": f"Bearer {token}"}


def _download(
    url: str, tls: ssl.SSLContext, proxies: dict[str, str], headers: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """No redirect is followed, as one could lead away from TLS."""
    deadline, tls = time.monotonic() + TIMEOUT_SECONDS, blocked_keys.enforce_on(tls)
    with http_client.get(url, proxies=proxies, tls=tls, timeout=TIMEOUT_SECONDS, headers=headers) as answer:
        if answer.status != 200:
            raise SbxError(f"the server answered {answer.status}")
        return _parse(http_client.read_body(answer, MAX_BYTES + 1, deadline))


def _parse(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise SbxError(f"the document is larger than the limit of {MAX_BYTES >> 20} MiB")
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(data), dict):
            return document
    raise SbxError("the document is not a JSON object")


def _signing_key(entry: object) -> SigningKey | None:
    """None for a key that is not for signatures, is weak, has its private part published, or is of an unknown kind."""
    is_for_signatures = isinstance(entry, dict) and entry.get("use", "sig") == "sig"
    if (
        isinstance(entry, dict)
        and is_for_signatures
        and "verify" in str(entry.get("key_ops", "verify"))
        and "d" not in entry
    ):
        with suppress(jwt.PyJWTError, ValueError, TypeError, KeyError, NotImplementedError):
            public = {name: entry[name] for name in _KEY_FIELDS if name in entry}
            key = jwt.PyJWK(public)
            if key.algorithm_name in ALGORITHMS and (key.key_type != "RSA" or key.key.key_size >= _MIN_RSA_BITS):
                return SigningKey(str(entry["kid"]) if "kid" in entry else None, json.dumps(public))
    return None
