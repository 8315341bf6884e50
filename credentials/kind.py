"""`CredentialKind`: what the rest of the program needs to know about one sort of secret.

For a request on verified TLS to a bound host, the proxy asks `is_used_by`, and gives the wire guard the `identity`.
If the guard lets the request pass, it asks `body_limit`, reads the value, has the kind `resolve` it, and calls `apply`.
A method refuses by raising `SbxError`, whose message must never quote a value.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..apis.request import ApiRequest
from ..policy.api_targets import Facts
from ..policy.errors import SbxError
from ..policy.network.hosts import Target
from .model import Credential, Secret

if TYPE_CHECKING:
    from ..apis.denials import Denial


class ParsedValue(NamedTuple):
    """What a kind found in a secret's value."""

    # The keys in it, none of which may be a placeholder.
    keys: tuple[str, ...]
    # The Unix time at which it stops working, if that is known.
    expires: float | None = None

    def __repr__(self) -> str:
        return "ParsedValue(…)"


class OriginTls(NamedTuple):
    """How TLS with an origin differs from the usual. Certificates and keys are in PEM."""

    # The only CAs to trust. If empty, the machine's roots are.
    authorities: str = ""
    # The name to ask for, and to find in the origin's certificate. If empty, that is the host's.
    server_name: str = ""
    # A client certificate with its chain, and its key.
    certificate: str = ""
    key: str = ""

    def __repr__(self) -> str:
        return "OriginTls(…)"


class SandboxFile(NamedTuple):
    """A file that a sandbox gets in place of the user's own. It holds placeholders, and never a value."""

    # Its usual place, relative to the home folder.
    name: str
    text: str
    # The variable that is set to its path, since it cannot always be in its usual place.
    variable: str


class Injection(NamedTuple):
    """The changes that put a real credential into a request."""

    # The new values of each header that changes. A header with no values is taken out.
    headers: Mapping[str, Sequence[str]]
    # Each secret text that is sent, with the text that replaces it if the origin repeats it.
    masks: Mapping[str, str]
    # The new path with its query, if that changes.
    path: str | None = None
    # If set, the request leaves only on a connection that was made in just this way.
    tls: OriginTls | None = None

    def __repr__(self) -> str:
        return "Injection(…)"


class CredentialKind(ABC):
    """One sort of secret: how its value is read, what a sandbox gets instead, and how it is put into a request.

    A kind keeps no state, and its methods may be called from any thread.
    """

    # The stand-ins that `sandbox_env` hands out beside the secret's own placeholder. None can be stored as a value.
    extra_placeholders: tuple[str, ...] = ()
    # What to try when a body is larger than `body_limit`.
    large_body_remedy = ""
    # The API family whose rules must hold on the hosts of such a secret, which are therefore always decrypted.
    guarded_as = ""
    # Whether a 401 means that a value which renews itself should be read again.
    renews_when_rejected = False

    @abstractmethod
    def handles(self, secret: Secret) -> bool:
        """Whether the secret is of this kind."""

    @abstractmethod
    def parse(self, secret: Secret, value: str) -> ParsedValue:
        """Check a value, both when it is stored and each time that it is read."""

    @abstractmethod
    def is_used_by(self, request: ApiRequest, credential: Credential) -> bool:
        """Whether the request carries this credential's placeholder. Any other request is left as it is."""

    @abstractmethod
    def apply(self, request: ApiRequest, values: Mapping[Credential, str]) -> Injection:
        """Work out the changes to a request. `values` has each credential of this kind that the request uses."""

    def load_libraries(self) -> None:
        """Import what `apply` needs, or say how to install it. The daemon calls this off its event loop."""
        return

    def prompts(self, secret: Secret) -> Sequence[str]:
        """What to ask for on a terminal. The answers, joined by colons, are the value."""
        return [f"Secret for {secret.name}"]

    def sandbox_env(self, credentials: Sequence[Credential], variables: Mapping[str, str]) -> dict[str, str]:
        """The variables that a sandbox gets instead of the values.

        `credentials` are all that it has of this kind, and `variables` name its proxy and its CA bundle.
        """
        return {variable: one.secret.placeholder for one in credentials for variable in one.variables}

    def sandbox_files(self, credentials: Sequence[Credential], variables: Mapping[str, str]) -> Sequence[SandboxFile]:
        """The files that a sandbox gets, given the same as `sandbox_env`."""
        return ()

    def loopback_ports(self, credential: Credential) -> Sequence[int]:
        """The ports of the host's loopback that the sandbox's files name, and that must lead there from inside."""
        return ()

    def identity(self, request: ApiRequest, bound: Sequence[Credential]) -> Facts:
        """What the stored credentials show a request to act on, for the conditions of rules.

        `bound` are all the credentials of this kind that the sandbox may use on the request's host.
        """
        return ()

    def is_renewed(self, secret: Secret) -> bool:
        """Whether the value can change by itself, and so is read again after the secret's `refresh` time."""
        return bool(secret.command)

    def resolve(self, secret: Secret, stored: str) -> str:
        """The value to parse and apply, where what is stored only says how to get it. This may block."""
        return stored

    def origin_tls(self, credential: Credential) -> OriginTls | None:
        """How to verify the credential's hosts before any request has come. It has no client certificate."""
        return None

    def applies_to(self, credential: Credential, target: Target) -> bool:
        """Whether a target that fits the credential's hosts takes it. If not, it is not decrypted for its sake."""
        return True

    def body_limit(self, request: ApiRequest) -> int:
        """If `apply` must see this request's body, the most bytes to hold for it. With 0, the body streams."""
        return 0

    def denial(self, request: ApiRequest, error: SbxError) -> Denial | None:
        """A refusal in the service's own format, for clients that would not show the proxy's plain text."""
        return None
