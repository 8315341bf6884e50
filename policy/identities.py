"""The values of OIDC identities: issuers, keys, claims, and the tables that map them to sandboxes."""

import re
from typing import NamedTuple

# As an identity's `keys`: those of the cluster that this daemon's pod runs in.
OWN_CLUSTER = "kubernetes"
_JWT = re.compile(r"e[wy][\w-]+\.[\w-]+\.[\w-]*", re.ASCII)


class Issuer(NamedTuple):
    """A signer of tokens. Two clusters may give themselves the same `name`, so where the keys are is part of it.

    `keys` is a URL, a file, `OWN_CLUSTER`, or empty for OpenID Connect discovery. `ca_file` vouches for the
    server of the keys, and `token_file` holds the bearer token that it asks for.
    """

    name: str
    keys: str = ""
    ca_file: str = ""
    token_file: str = ""


class SigningKey(NamedTuple):
    """One of an issuer's public keys: its `kid`, and the JSON Web Key as text."""

    id: str | None
    jwk: str


class Claims(NamedTuple):
    """What a token says of its holder, once `key` has verified it. Times are Unix times.

    A policy may name one issuer's keys in several ways. `also_by` are the others of that name that have the key, and
    `unheard` those that may have it.
    """

    issuer: Issuer
    key: SigningKey
    audiences: tuple[str, ...]
    subject: str
    not_before: float
    expires: float
    also_by: tuple[Issuer, ...] = ()
    unheard: tuple[Issuer, ...] = ()


class Identity(NamedTuple):
    """One `[[identities]]` table: the tokens that it takes, and the sandbox that their holders are."""

    issuer: Issuer
    audience: str
    # Patterns in which `*` stands for any text.
    subjects: tuple[str, ...]
    sandbox: str
    profile: str | None = None
    trusts_ca: bool = False


def is_token(password: str) -> bool:
    """Whether a password has the form of a JSON Web Token, which a sandbox's own token never has."""
    return _JWT.fullmatch(password) is not None
