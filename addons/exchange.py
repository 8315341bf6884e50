"""One HTTP request on its way through the addons."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import TypeVar

from mitmproxy import http

from ..apis.denials import Denial
from ..apis.request import ApiRequest
from ..credentials.kind import OriginTls
from ..credentials.placeholders import header_text
from ..egress.attempt import Attempt
from ..egress.errors import log_internal_error
from ..egress.identity import STRANGER
from ..egress.refusals import Reply, fail
from ..policy.api_targets import Facts
from ..policy.network.hosts import Target
from ..store.snapshot import Snapshot
from .internals.response_hook import fire_response_hook
from .session import Session, session_of

A = TypeVar("A")

# The exchange is an attribute of its flow. It cannot be in `flow.metadata`, which mitmproxy serialises to save a flow.
_ATTRIBUTE = "sbx_exchange"


class Exchange:
    """One request and its response: mitmproxy's flow, with what the addons have decided about it.

    `Enforce` sets `attempt`. A later addon may change the request, hold its body, or refuse it.
    """

    def __init__(self, flow: http.HTTPFlow, session: Session) -> None:
        self.flow = flow
        self.session = session
        self.gate = session.gate
        named = Target(flow.request.host.rpartition("@")[2], flow.request.port)
        self.attempt = Attempt(session.caller or STRANGER, named, "transparent" if session.destination else "forward")
        # True once every addon has let the request pass. Without it, the request cannot leave.
        self.admitted = False
        # The most bytes of the request's body to hold before anything is sent. With 0, the body streams.
        self.body_limit = 0
        # True while the API guard waits for the body to tell which operation this is.
        self.api_call_pending = False
        # If set, it is fed each piece of a held body. Once it says True, the `request` hook runs, and the rest streams.
        self.prefix_reader: Callable[[bytes], bool] | None = None
        # True when a held body passed `body_limit`. The `request` hook then has no content, and the request is refused.
        self.oversized = False
        # If set, each chunk of the origin's body goes through it, and then an empty one.
        self.body_filter: Callable[[bytes], list[bytes]] | None = None
        # The facts that the request's credential establishes, such as its cluster or its account.
        self.identity: Facts = ()
        # If set, the request leaves only on a connection that was made in just this way.
        self.origin_tls: OriginTls | None = None
        self._decoded_fields: object = None
        self._headers: tuple[tuple[str, str], ...] = ()

    @property
    def snapshot(self) -> Snapshot:
        return self.gate.snapshot

    @property
    def decrypted(self) -> bool:
        """Whether the request came over TLS and leaves over TLS, which is always verified."""
        return self.flow.client_conn.tls_established and self.flow.request.scheme == "https"

    def hold_body(self, limit: int) -> None:
        """In `requestheaders`: send nothing until the `request` hook has the whole body, of at most `limit` bytes."""
        self.body_limit = max(self.body_limit, limit)

    def fail(self, error: Exception) -> None:
        """Log a network refusal, or an unreachable origin, and answer with it. Raising in a hook does the same."""
        self.answer(fail(self.gate, self.attempt, error))

    def deny(self, denial: Denial) -> None:
        """Answer in a service's own format. It logs nothing."""
        self.flow.response = http.Response.make(denial.status, denial.body, {**denial.headers})
        if denial.trailers and self.flow.request.is_http2:
            self.flow.response.trailers = http.Headers(
                [(name.encode(), text.encode()) for name, text in denial.trailers]
            )

    def api_request(self) -> ApiRequest:
        """The request as the plain value that API families and credential kinds take."""
        request, target = self.flow.request, self.attempt.target
        body = request.raw_content or b""
        return ApiRequest(target, request.method, request.path, self.headers(), body, not self.oversized, self.identity)

    def headers(self) -> tuple[tuple[str, str], ...]:
        """The request's headers as text, with their names in lower case."""
        # Each addon asks, and mitmproxy replaces `fields` whenever a header changes.
        if (fields := self.flow.request.headers.fields) is not self._decoded_fields:
            self._headers = tuple([(header_text(name).lower(), header_text(value)) for name, value in fields])
            self._decoded_fields = fields
        return self._headers

    def answer(self, reply: Reply) -> None:
        """Answer in the proxy's plain text. It logs nothing."""
        self.flow.response = response_for(reply)


def response_for(reply: Reply) -> http.Response:
    response = http.Response.make(reply.status, reply.body.encode(), reply.headers)
    response.reason = reply.phrase
    return response


def has_exchange(flow: http.HTTPFlow) -> bool:
    """Whether any addon has looked at the request."""
    return hasattr(flow, _ATTRIBUTE)


def exchange_of(flow: http.HTTPFlow) -> Exchange | None:
    """The flow's exchange, which is made on first use. None if the client had gone by then."""
    exchange: Exchange | None = getattr(flow, _ATTRIBUTE, None)
    if exchange is None and (session := session_of(flow.client_conn)):
        exchange = Exchange(flow, session)
        setattr(flow, _ATTRIBUTE, exchange)
    return exchange


def request_hook(
    hook: Callable[[A, Exchange], Awaitable[None] | None],
) -> Callable[[A, http.HTTPFlow], Awaitable[None] | None]:
    """Make a mitmproxy hook that is given the `Exchange`, is skipped once the request is answered, and fails closed.

    Left to itself, mitmproxy logs a hook's exception and sends the request on. As `request`, the hook runs only for a
    body that was held, since any other has already gone upstream by then. A hook that has nothing to wait for returns
    None, which spares the request a task.
    """

    runs_after_body = hook.__name__ == "request"

    async def finish(exchange: Exchange, unfinished: Awaitable[None] | None) -> None:
        try:
            try:
                if unfinished:
                    await unfinished
            except Exception as error:
                exchange.fail(error)
            if exchange.flow.response and not runs_after_body:
                await fire_response_hook(exchange.flow)
        except Exception as error:
            _kill(exchange.flow, error)

    def run(addon: A, exchange: Exchange) -> Awaitable[None] | None:
        try:
            unfinished = hook(addon, exchange)
        except Exception as error:
            unfinished = None
            exchange.fail(error)
        return finish(exchange, unfinished) if unfinished or exchange.flow.response else None

    @functools.wraps(hook)
    def guarded(addon: A, flow: http.HTTPFlow) -> Awaitable[None] | None:
        if flow.response or flow.error:
            return None
        try:
            if (exchange := exchange_of(flow)) is None:
                # The client has gone.
                flow.kill()
            elif exchange.body_limit or not runs_after_body:
                return run(addon, exchange)
        except Exception as error:
            _kill(flow, error)
        return None

    return guarded


def _kill(flow: http.HTTPFlow, error: Exception) -> None:
    """Drop a request for which not even a refusal could be made."""
    log_internal_error(error)
    flow.kill()
