"""The addon that puts real credentials into requests. What each kind of credential changes is in `credentials`.

mitmproxy sends the very request that it later prints and saves. So each change is noted in a `FlowSecrets`, and undone
as soon as the request has left or failed, and at shutdown. mitmproxy's own addons run after ours, and see placeholders.
"""

from __future__ import annotations

import asyncio
from http import HTTPStatus
from weakref import WeakKeyDictionary

from mitmproxy import http

from ..apis.request import ApiRequest
from ..credentials.bindings import by_kind, identity_of, used_by
from ..credentials.kind import CredentialKind, Injection
from ..credentials.model import Credential, SecretIndex
from ..credentials.placeholders import holds_placeholder
from ..credentials.redaction import Redactor
from ..credentials.value_cache import UNAVAILABLE
from ..egress.attempt import Refused
from ..egress.gate import EgressGate
from ..policy.errors import SbxError
from ..policy.model import built_in_refusal, error_refusal
from .exchange import Exchange, exchange_of, request_hook
from .flow_secrets import FlowSecrets
from .session import Session

CANNOT_SIGN = "cannot-sign"

# A larger body is worked on off the event loop.
LARGE_BODY_BYTES = 1 << 20
# For all the bodies that one sandbox has held at once: four of the largest that AWS signs.
MAX_HELD_BYTES = 288 << 20
# A smaller body costs no more than the buffers of any request, and is not counted.
_COUNTED_BYTES = 64 << 10


class Inject:
    """The addon that replaces placeholders with real credentials, on verified TLS to the hosts they are bound to."""

    def __init__(self, gate: EgressGate) -> None:
        self._source = gate.secrets
        self._cache = gate.secret_values
        self._index: SecretIndex | None = None
        self._placeholders: WeakKeyDictionary[Session, set[str]] = WeakKeyDictionary()
        self._injected: WeakKeyDictionary[http.HTTPFlow, FlowSecrets] = WeakKeyDictionary()
        self._large_bodies: dict[Exchange, int] = {}

    @request_hook
    async def requestheaders(self, exchange: Exchange) -> None:
        used = self._credentials_used(exchange)
        for kind in used:
            try:
                self._hold_body_for(kind, exchange)
            except SbxError as error:
                _refuse(exchange, kind, error, _cannot_sign(error))
                return
        if exchange.body_limit:
            self._reserve(exchange)
        else:
            await self._inject(exchange, used)

    @request_hook
    async def request(self, exchange: Exchange) -> None:
        # The body stays in memory until its request ends, so it still counts, now at its real size.
        if exchange in self._large_bodies:
            self._large_bodies[exchange] = len(exchange.flow.request.raw_content or b"")
        await self._inject(exchange, self._credentials_used(exchange))

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        """Hide a secret that an origin repeats: in a header, or in the body of a redirect or an error."""
        self._conceal(flow)
        secrets = self._injected.get(flow)
        if secrets and flow.response and flow.response.status_code == HTTPStatus.UNAUTHORIZED:
            self._cache.note_rejection(secrets.used)
        # Any other body is the client's data, which must arrive as it is.
        is_error_or_redirect = flow.response and flow.response.status_code >= HTTPStatus.MULTIPLE_CHOICES
        if secrets and secrets.masks and is_error_or_redirect and (exchange := exchange_of(flow)):
            exchange.body_filter = Redactor(secrets.masks)

    def response(self, flow: http.HTTPFlow) -> None:
        self._conceal(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        self._conceal(flow)

    def done(self) -> None:
        for flow in list(self._injected):
            self._conceal(flow)

    def _conceal(self, flow: http.HTTPFlow) -> None:
        if secrets := self._injected.get(flow):
            secrets.conceal(flow)

    def _credentials_used(self, exchange: Exchange) -> dict[CredentialKind, list[Credential]]:
        """The credentials that may go to this target and whose placeholders the request carries, by kind."""
        if not (bound := self._bound(exchange)):
            return {}
        request = exchange.api_request()
        used = used_by(request, bound)
        if used and identity_of(request, bound) != exchange.identity:
            raise _unavailable(SbxError("the secrets changed while this request was being judged", "send it again"))
        return by_kind(used)

    def _bound(self, exchange: Exchange) -> list[Credential]:
        # An origin answers TRACE with a copy of the request, which would show the secret to the sandbox.
        if not exchange.decrypted or exchange.flow.request.method == "TRACE":
            return []
        if (index := self._source.current()) is not self._index:
            self._index = index
            self._cache.keep_only(index)
        bound = self._source.bound_to(exchange.attempt.caller.sandbox, exchange.attempt.target)
        self._refuse_removed_secrets(exchange, {credential.secret.placeholder for credential in bound})
        return bound

    def _refuse_removed_secrets(self, exchange: Exchange, current: set[str]) -> None:
        """Tell a client whose secret was removed while its connection was open, as the origin's 401 would not."""
        seen = self._placeholders.setdefault(exchange.session, set())
        seen.update(current)
        for placeholder in seen - current:
            if any(holds_placeholder(value, placeholder) for _, value in exchange.flow.request.headers.fields):
                raise _unavailable(SbxError("the secret of this placeholder was removed", "sbx secret ls"))

    def _hold_body_for(self, kind: CredentialKind, exchange: Exchange) -> None:
        limit = kind.body_limit(exchange.api_request())
        if limit:
            exchange.prefix_reader = None
        # If the API guard holds the body already, its limit is the one that counts.
        if not limit or exchange.body_limit:
            return
        size = _announced_size(exchange.flow.request)
        if size is None:
            size = limit
        if size > limit:
            raise _too_large(kind, limit)
        exchange.hold_body(min(max(size, LARGE_BODY_BYTES), limit))

    def _reserve(self, exchange: Exchange) -> None:
        """Count a body towards its sandbox's limit, whichever addon holds it. Requests that ended are forgotten."""
        announced = _announced_size(exchange.flow.request)
        size = exchange.body_limit if announced is None else min(announced, exchange.body_limit)
        if size <= _COUNTED_BYTES:
            return
        self._large_bodies = {one: held for one, held in self._large_bodies.items() if one.flow.id in one.session.open}
        sandbox = exchange.attempt.caller.sandbox
        waiting = sum(held for one, held in self._large_bodies.items() if one.attempt.caller.sandbox == sandbox)
        if waiting + size > MAX_HELD_BYTES:
            reason = "too many large bodies are waiting to be signed or sent; try again"
            raise Refused(built_in_refusal(CANNOT_SIGN, reason), HTTPStatus.SERVICE_UNAVAILABLE)
        self._large_bodies[exchange] = size

    async def _inject(self, exchange: Exchange, used: dict[CredentialKind, list[Credential]]) -> None:
        for kind, credentials in used.items():
            try:
                values = {credential: await self._value(credential) for credential in credentials}
            except SbxError as error:
                _refuse(exchange, kind, error, _unavailable(error))
                return
            try:
                injection = await _apply(kind, _outgoing_request(exchange), values)
            except SbxError as error:
                _refuse(exchange, kind, error, _cannot_sign(error))
                return
            secrets = self._injected.setdefault(exchange.flow, FlowSecrets())
            secrets.inject(exchange.flow.request, injection)
            secrets.used += [credential.secret for credential in credentials]
            exchange.origin_tls = injection.tls or exchange.origin_tls

    async def _value(self, credential: Credential) -> str:
        try:
            return await self._cache.value(credential.secret)
        except SbxError as error:
            raise SbxError(f"the secret {credential.secret.title} cannot be read: {error}", error.remedy) from None


async def _apply(kind: CredentialKind, request: ApiRequest, values: dict[Credential, str]) -> Injection:
    if not request.complete and (limit := kind.body_limit(request)):
        raise _too_large(kind, limit)
    if len(request.body) > LARGE_BODY_BYTES:
        return await asyncio.to_thread(kind.apply, request, values)
    return kind.apply(request, values)


def _outgoing_request(exchange: Exchange) -> ApiRequest:
    """The request with a `host` header, which HTTP/2 sends as `:authority` and a signature may cover."""
    request = exchange.api_request()
    if request.values("host"):
        return request
    return request._replace(headers=(*request.headers, ("host", exchange.flow.request.authority)))


def _announced_size(request: http.Request) -> int | None:
    """The size of the body, or None if there may be one of any size."""
    if (length := request.headers.get("content-length", "")).isdecimal():
        return int(length)
    is_open_ended = request.method in ("POST", "PUT") if request.is_http2 else "transfer-encoding" in request.headers
    return None if is_open_ended else 0


def _refuse(exchange: Exchange, kind: CredentialKind, error: SbxError, refusal: Refused) -> None:
    """Log the refusal and answer with it, in the service's own format if the kind has one."""
    exchange.fail(refusal)
    if denial := kind.denial(exchange.api_request(), error):
        exchange.deny(denial)


def _too_large(kind: CredentialKind, limit: int) -> SbxError:
    size = f"{limit >> 20} MiB" if limit >= LARGE_BODY_BYTES else f"{limit} bytes"
    return SbxError(f"its body is over the limit of {size}", kind.large_body_remedy)


def _cannot_sign(error: SbxError) -> Refused:
    return Refused(built_in_refusal(CANNOT_SIGN, str(error), remedy=error.remedy))


def _unavailable(error: SbxError) -> Refused:
    return Refused(error_refusal(UNAVAILABLE, str(error), remedy=error.remedy), HTTPStatus.BAD_GATEWAY)
