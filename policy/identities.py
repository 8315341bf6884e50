"""Identities: which sandbox the holder of an OIDC token is. Nothing here checks a signature."""

from collections.abc import Iterable
from typing import NamedTuple

from .errors import SbxError
from .model import Policy, Subject

# As an identity's `keys`: those of the cluster that this daemon's pod runs in.
OWN_CLUSTER = "kubernetes"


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
    """What a token says of its holder, once `key` has verified it. Times are Unix times."""

    issuer: Issuer
    key: SigningKey
    audiences: tuple[str, ...]
    subject: str
    not_before: float
    expires: float


class Identity(NamedTuple):
    """One `[[identities]]` table: the tokens that it takes, and the sandbox that their holders are."""

    issuer: Issuer
    audience: str
    # Patterns in which `*` stands for any text.
    subjects: tuple[str, ...]
    sandbox: str
    profile: str | None = None
    trusts_ca: bool = False


class Identities:
    """The identities of a set of policies. Each is a kind of allow, so governance sets the local ones aside."""

    def __init__(self, policies: Iterable[Policy] = (), *, governed: bool = False) -> None:
        policies = tuple(policies)
        self.entries: tuple[Identity, ...] = tuple(
            entry for policy in policies if policy.is_active("allow", governed) for entry in policy.identities
        )
        self.issuers = tuple(dict.fromkeys(entry.issuer for entry in self.entries))
        # Whom decisions are for, by the sandbox's name.
        self.subjects = {entry.sandbox: Subject(entry.sandbox, entry.profile) for entry in self.entries}
        # Why a sandbox takes no client, by its name. With the wrong profile, or none, denies would be missing.
        self.mistakes: dict[str, SbxError] = {}
        scopes = {policy.scope for policy in policies}
        for entry in self.entries:
            if entry.profile != self.subjects[entry.sandbox].profile:
                message = f'identities give the sandbox "{entry.sandbox}" different profiles'
                self.mistakes[entry.sandbox] = SbxError(message, "give each profile a sandbox name of its own")
            elif entry.profile and f"profile:{entry.profile}" not in scopes:
                message = f'the sandbox "{entry.sandbox}" has the profile "{entry.profile}", which no policy defines'
                remedy = f'add a policy with applies_to = "profile:{entry.profile}"'
                self.mistakes.setdefault(entry.sandbox, SbxError(message, remedy))

    def find(self, claims: Claims) -> Identity:
        """The identity whose subject fits most closely: an exact one, or else the pattern with the most plain text."""
        for_us = [one for one in self.entries if one.issuer == claims.issuer and one.audience in claims.audiences]
        if not for_us:
            raise SbxError("the token is for another audience", "ask for a token with the audience in [[identities]]")
        fitting = [
            (("*" not in pattern, len(pattern.replace("*", ""))), entry)
            for entry in for_us
            for pattern in entry.subjects
            if _fits(pattern, claims.subject)
        ]
        if not fitting:
            raise SbxError(f'no identity has the subject "{claims.subject}"', "add it to [[identities]] in the policy")
        closest = max(closeness for closeness, _ in fitting)
        found, *others = (entry for closeness, entry in fitting if closeness == closest)
        if any((other.sandbox, other.trusts_ca) != (found.sandbox, found.trusts_ca) for other in others):
            raise SbxError(f'two identities fit the subject "{claims.subject}" equally', "make one of them narrower")
        if mistake := self.mistakes.get(found.sandbox):
            raise SbxError(str(mistake), mistake.remedy)
        return found


def _fits(pattern: str, subject: str) -> bool:
    from fnmatch import fnmatchcase

    # Only `*` is special. A branch's name, which is part of a CI job's subject, may hold the others.
    return fnmatchcase(subject, pattern.replace("[", "[[]").replace("?", "[?]"))
