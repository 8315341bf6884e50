"""An HTTP request as the recognisers of API calls see it, and what they make of it."""

from __future__ import annotations

from typing import NamedTuple
from urllib.parse import parse_qsl

from ..policy.network.hosts import Target
from ..policy.network.http_rules import METHOD_OVERRIDES


class ApiRequest(NamedTuple):
    """An HTTP request. `path` is as it was sent, with its query. Header names are in lower case.

    `body` is there only if it was asked for, and `complete` is false if it was too long to be read.
    """

    target: Target
    method: str
    path: str
    headers: tuple[tuple[str, str], ...] = ()
    body: bytes = b""
    complete: bool = True

    def values(self, header: str) -> list[str]:
        return [value for name, value in self.headers if name == header]

    @property
    def query(self) -> str:
        return self.path.partition("?")[2]

    @property
    def parameters(self) -> list[tuple[str, str]]:
        return parse_qsl(self.query, keep_blank_values=True)

    @property
    def methods(self) -> set[str]:
        """The method, and any that a header asks the origin to take in its place."""
        overrides = [value for name, value in self.headers if name in METHOD_OVERRIDES]
        return {method.strip().upper() for method in (self.method, *overrides)}


class ApiCall(NamedTuple):
    """The operations that an origin could take a request for, each with all of its names in rules.

    An operation has several names when services share an API, as RDS and Neptune do. `doubt` says why the request
    may be yet another operation of `service`, which could not be worked out.
    """

    operations: tuple[tuple[str, ...], ...] = ()
    dry_run: bool = False
    doubt: str = ""
    service: str = ""
