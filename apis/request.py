"""An HTTP request as the recognisers of API calls see it, and what they make of it."""

from __future__ import annotations

from typing import NamedTuple
from urllib.parse import parse_qsl

from ..policy.api_targets import Facts
from ..policy.commands import CommandLine
from ..policy.model import Decision
from ..policy.network.hosts import Target
from ..policy.network.http_rules import methods_meant

# The fact of a request's identity that names a service, such as `github`, whose stored secret may go to its host.
SERVICE_FACT = "service"

# The HTTP methods that change nothing.
READ_METHODS = {"GET", "HEAD", "OPTIONS"}


class Question(NamedTuple):
    """A POST that the proxy sends to a request's own origin, with its login, to learn what the request refers to."""

    path: str
    body: bytes


class ApiRequest(NamedTuple):
    """An HTTP request. `path` is as it was sent, with its query. Header names are in lower case.

    `body` is there only if it was asked for, and `complete` is false if it was too long to be read.
    `identity` has the facts that the sandbox's stored credentials establish, such as `kube_context` or `aws_account`.
    """

    target: Target
    method: str
    path: str
    headers: tuple[tuple[str, str], ...] = ()
    body: bytes = b""
    complete: bool = True
    identity: Facts = ()
    # The origin's answers to the family's `questions`. One that got no good answer is left out.
    answers: tuple[tuple[Question, bytes], ...] = ()

    def values(self, header: str) -> list[str]:
        return [value for name, value in self.headers if name == header]

    @property
    def bare_path(self) -> str:
        return self.path.partition("?")[0]

    def is_for_service(self, name: str) -> bool:
        return (SERVICE_FACT, name) in self.identity

    @property
    def query(self) -> str:
        return self.path.partition("?")[2]

    @property
    def parameters(self) -> list[tuple[str, str]]:
        return parse_qsl(self.query, keep_blank_values=True)

    @property
    def methods(self) -> set[str]:
        """The method, and any that the origin may take in its place."""
        return set(methods_meant(self.method.strip().upper(), self.path, self.headers))


class ApiCall(NamedTuple):
    """The operations that an origin could take a request for, each with all of its names in rules.

    An operation has several names when services share an API, as RDS and Neptune do. `doubt` says why the request
    may be yet another operation of `service`, which could not be worked out.
    """

    operations: tuple[tuple[str, ...], ...] = ()
    dry_run: bool = False
    doubt: str = ""
    service: str = ""
    # What the call acts on. A fact that is missing or `NOT_KNOWN` takes the stricter verdict.
    target: Facts = ()
    # Whether a read-only rule stops the call. What is not known to be a read is a write, even with no `operations`.
    writes: bool = True
    # The command lines that the call equals, for the rules that name operands or options.
    commands: tuple[CommandLine, ...] = ()
    # For a request that does several things, such as a batch or a push, a call for each. They are decided in its place.
    parts: tuple[ApiCall, ...] = ()
    # What git's confinement says of the call. No rule or approval lifts its refusal.
    confined: Decision | None = None
