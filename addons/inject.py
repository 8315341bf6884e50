"""The addon that puts real secrets in the place of placeholders, on verified TLS to the hosts they are bound to."""

from __future__ import annotations

from http import HTTPStatus
from weakref import WeakKeyDictionary

from mitmproxy import http

from ..credentials.bindings import Credential
from ..credentials.index import SecretIndex
from ..credentials.placeholders import NEVER_SWAPPED, basic_login, swap
from ..credentials.redaction import Redactor, spellings
from ..credentials.value_cache import UNAVAILABLE, SecretCache
from ..egress.attempt import Refused
from ..egress.gate import EgressGate
from ..policy.errors import SbxError
from ..policy.model import error_refusal
from .exchange import Exchange, exchange_of, request_hook
from .inject_aws import AwsSigning
from .session import Session

# A shorter value may be in a response's header by chance.
_SHORTEST_MASKED = 8
_MASKS = f"{__name__}.masks"


class Inject:
    def __init__(self, gate: EgressGate) -> None:
        self._source = gate.secrets
        self._cache = SecretCache()
        self._aws = AwsSigning()
        self._index: SecretIndex | None = None
        self._placeholders: WeakKeyDictionary[Session, set[str]] = WeakKeyDictionary()

    @request_hook
    async def requestheaders(self, exchange: Exchange) -> None:
        bound = self._bound(exchange)
        if any(self._aws.wants(exchange, held) for held in bound):
            self._aws.hold_if_needed(exchange)
        if not exchange.body_limit and not exchange.flow.response:
            await self._inject(exchange, bound)

    @request_hook
    async def request(self, exchange: Exchange) -> None:
        await self._inject(exchange, self._bound(exchange))

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        """Hide a secret that an origin repeats: in a header, or in the body of a redirect or an error."""
        if flow.response and (masks := flow.metadata.pop(_MASKS, None)):
            headers, forms = flow.response.headers, _in_every_spelling(masks)
            headers.fields = tuple((name, swap(value, forms)) for name, value in headers.fields)
            # Any other body is the client's data, which must arrive as it is.
            if flow.response.status_code >= HTTPStatus.MULTIPLE_CHOICES and (exchange := exchange_of(flow)):
                exchange.body_filter = Redactor(masks)

    def _bound(self, exchange: Exchange) -> list[Credential]:
        # The answer to a TRACE is the request itself.
        if not exchange.decrypted or not exchange.attempt.forwarded or exchange.flow.request.method == "TRACE":
            return []
        if (index := self._source.current()) is not self._index:
            self._index = index
            self._cache.keep_only(index)
        bound = self._source.bound_to(exchange.attempt.caller.sandbox, exchange.attempt.target)
        # A connection outlives the secret that it was decrypted for.
        known = self._placeholders.setdefault(exchange.session, set())
        known.update(held.secret.placeholder for held in bound)
        for placeholder in known - {held.secret.placeholder for held in bound}:
            if any(_holds(value, placeholder) for _, value in exchange.flow.request.headers.fields):
                raise _unavailable("the secret of this placeholder was removed", "sbx secret ls")
        return bound

    async def _inject(self, exchange: Exchange, bound: list[Credential]) -> None:
        headers, masks, fields = exchange.flow.request.headers, {}, []
        values: dict[Credential, bytes] = {}
        for name, value in headers.fields:
            found = [held for held in bound if _goes_in(held, name) and _holds(value, held.secret.placeholder)]
            for held in found:
                values[held] = values.get(held) or (await self._value(held)).encode()
                masks[values[held]] = held.secret.placeholder.encode()
            swapped = swap(value, {held.secret.placeholder.encode(): values[held] for held in found})
            if found and basic_login(swapped):
                masks[swapped.split()[-1]] = value.split()[-1]
            fields.append((name, swapped))
        headers.fields = tuple(fields)
        for held in bound:
            if self._aws.wants(exchange, held):
                masks |= await self._aws.sign(exchange, held, self._cache)
        exchange.flow.metadata[_MASKS] = {real: mask for real, mask in masks.items() if len(real) >= _SHORTEST_MASKED}

    async def _value(self, held: Credential) -> str:
        try:
            return await self._cache.value(held)
        except SbxError as error:
            raise _unavailable(f"the secret {held.secret.name} cannot be read: {error}", error.remedy) from None


def _goes_in(held: Credential, header: bytes) -> bool:
    name = header.decode().lower()
    return not held.secret.is_aws and name not in NEVER_SWAPPED and (not held.headers or name in held.headers)


def _in_every_spelling(masks: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return {form: mask for real, mask in masks.items() for form in spellings(real)}


def _holds(value: bytes, placeholder: str) -> bool:
    return placeholder.encode() in value or placeholder.encode() in basic_login(value)


def _unavailable(reason: str, remedy: str) -> Refused:
    return Refused(error_refusal(UNAVAILABLE, reason, remedy=remedy), HTTPStatus.BAD_GATEWAY)
