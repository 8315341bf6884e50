"""One sandbox's connection or request to one target, and the ways in which it can fail."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from ..policy.identities import Claims
from ..policy.model import Decision, Grant, built_in_refusal
from ..policy.network.addresses import Address
from ..policy.network.hosts import Target
from ..policy.network.http_rules import methods_meant
from ..store.log.events import Channel
from ..store.log.recorder import Receipt
from ..store.snapshot import Snapshot


class Caller(NamedTuple):
    """The sandbox that a client belongs to.

    With `trusts_ca` the proxy may answer inside TLS, even to a client that does not know of any proxy. It is true in
    `sbx run`, and for a sandbox that was created with `--trusts-ca`. `claims` are those of the client's OIDC token.
    """

    sandbox: str
    trusts_ca: bool = False
    claims: Claims | None = None


class Inspection(IntEnum):
    """How much the proxy needs to see the requests of a connection."""

    NONE = 0
    # To inject a secret: TLS is decrypted if it came to the forward proxy or its caller trusts the CA. All else passes.
    WANTED = 1
    # To decide: what cannot be read is refused.
    REQUIRED = 2


class Request(NamedTuple):
    """An HTTP request as the network rules see it."""

    # The request's own method, then any that the origin may take in its place.
    methods: tuple[str, ...]
    # The path, with its query.
    target: str

    @classmethod
    def of(cls, method: str, path: str, headers: Iterable[tuple[str, str]]) -> Request:
        return cls(methods_meant(method, path, headers), path)


def body_too_long(limit: int) -> Decision:
    return built_in_refusal("unreadable", f"the body must be read, and is over the limit of {limit} bytes")


class Refused(Exception):
    """A refusal, raised by any step of an attempt, with the HTTP status that tells the client."""

    def __init__(self, decision: Decision, status: int = 403) -> None:
        super().__init__(decision.reason)
        self.decision = decision
        self.status = status


class Unreachable(OSError):
    """An allowed target could not be reached. This is no refusal."""


class Attempt:
    """A connection or request that is being judged.

    The `EgressGate` fills it in as it goes: the decision, then the addresses that passed, then the one that answered.
    """

    def __init__(
        self,
        caller: Caller,
        target: Target,
        channel: Channel,
        request: Request | None = None,
        *,
        forwarded: bool = False,
    ) -> None:
        self.caller = caller
        self.target = target
        # The log's PROXY column. It describes the attempt, and decides nothing.
        self.channel = channel
        # True when the client named the target to the forward proxy, and false when its packets were redirected.
        self.forwarded = forwarded
        # How much of a tunnel had to be seen when it was asked for.
        self.inspection = Inspection.NONE
        self.request = request
        self.began = time.monotonic()
        self.decision: Decision | None = None
        # The state of the policy when the attempt was last judged.
        self.snapshot: Snapshot | None = None
        # A single-use approval that this attempt spent, and which goes on covering it.
        self.grant: Grant | None = None
        self.addresses: list[Address] | None = None
        self.address: Address | None = None
        self.socket: socket.socket | None = None
        # True while the bytes are, or may yet be, relayed with nobody reading them.
        self.uninspected = False
        self.log_entry: Receipt | None = None
        self.abort: Callable[[], object] | None = None

    def child(self, request: Request | None = None) -> Attempt:
        """An attempt that inherits this one's approval and addresses: a request in a tunnel, or its connection."""
        inner = Attempt(self.caller, self.target, self.channel, request, forwarded=self.forwarded)
        inner.grant, inner.addresses, inner.address = self.grant, self.addresses, self.address
        inner.snapshot = self.snapshot
        return inner
