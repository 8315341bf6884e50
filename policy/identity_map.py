"""Finding which sandbox the holder of a verified OIDC token is."""

from collections.abc import Iterable, Sequence

from .errors import SbxError
from .identities import Claims, Identity, Issuer
from .model import Policy, Subject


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
        signers = (claims.issuer, *claims.also_by)
        if not any(one.issuer in signers and one.audience in claims.audiences for one in self.entries):
            raise SbxError("the token is for another audience", "ask for a token with the audience in [[identities]]")
        if not (fitting := self._fitting(claims, signers)):
            raise SbxError(f'no identity has the subject "{claims.subject}"', "add it to [[identities]] in the policy")
        if self.needs_unheard_keys(claims):
            message = f'the keys of the identity that fits "{claims.subject}" best cannot be fetched'
            raise SbxError(message, "the daemon's messages say why")
        closest = max(closeness for closeness, _ in fitting)
        found, *others = (entry for closeness, entry in fitting if closeness == closest)
        if any((other.sandbox, other.trusts_ca) != (found.sandbox, found.trusts_ca) for other in others):
            raise SbxError(f'two identities fit the subject "{claims.subject}" equally', "make one of them narrower")
        if mistake := self.mistakes.get(found.sandbox):
            raise SbxError(str(mistake), mistake.remedy)
        return found

    def needs_unheard_keys(self, claims: Claims) -> bool:
        """Whether an identity whose keys are not known yet would fit the token better than any other."""
        known, unheard = (
            max((closeness for closeness, _ in self._fitting(claims, issuers)), default=(False, -1))
            for issuers in ((claims.issuer, *claims.also_by), claims.unheard)
        )
        return unheard > known

    def _fitting(self, claims: Claims, issuers: Sequence[Issuer]) -> list[tuple[tuple[bool, int], Identity]]:
        """The identities of these issuers that take the token, each after how closely it fits."""
        return [
            (("*" not in pattern, len(pattern.replace("*", ""))), entry)
            for entry in self.entries
            if entry.issuer in issuers and entry.audience in claims.audiences
            for pattern in entry.subjects
            if _fits(pattern, claims.subject)
        ]


def _fits(pattern: str, subject: str) -> bool:
    from fnmatch import fnmatchcase

    # Only `*` is special. A branch's name, which is part of a CI job's subject, may hold the others.
    return fnmatchcase(subject, pattern.replace("[", "[[]").replace("?", "[?]"))
