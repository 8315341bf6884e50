"""`CredentialKind`: what the rest of the program needs to know about one sort of secret.

For a request on verified TLS to a bound host, the proxy asks `is_used_by`, then `body_limit`, reads the value, and
calls `apply`. A method refuses by raising `SbxError`, whose message must never quote a value.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..apis.request import ApiRequest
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


class Injection(NamedTuple):
    """The changes that put a real credential into a request."""

    # The new values of each header that changes. A header with no values is taken out.
    headers: Mapping[str, Sequence[str]]
    # Each secret text that is sent, with the text that replaces it if the origin repeats it.
    masks: Mapping[str, str]
    # The new path with its query, if that changes.
    path: str | None = None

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

    def sandbox_env(self, credential: Credential) -> dict[str, str]:
        """The variables that a sandbox gets instead of the value."""
        return dict.fromkeys(credential.variables, credential.secret.placeholder)

    def applies_to(self, credential: Credential, target: Target) -> bool:
        """Whether a target that fits the credential's hosts takes it. If not, it is not decrypted for its sake."""
        return True

    def body_limit(self, request: ApiRequest) -> int:
        """If `apply` must see this request's body, the most bytes to hold for it. With 0, the body streams."""
        return 0

    def denial(self, request: ApiRequest, error: SbxError) -> Denial | None:
        """A refusal in the service's own format, for clients that would not show the proxy's plain text."""
        return None
