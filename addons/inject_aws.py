"""The part of injection that is AWS's: a request that was signed with the placeholder keys is signed again."""

from __future__ import annotations

import asyncio
import hashlib
from http import HTTPStatus
from importlib import import_module

from mitmproxy import http

from ..apis.aws import load_catalog
from ..apis.aws import recognise as aws_calls
from ..apis.denials import aws_denial
from ..credentials.aws import keys as secrets_aws
from ..credentials.aws.sigv4 import read_claim, sign
from ..credentials.bindings import Credential
from ..credentials.value_cache import UNAVAILABLE, SecretCache
from ..egress.attempt import Refused
from ..policy.errors import SbxError
from ..policy.model import built_in_refusal
from .exchange import Exchange

UNSIGNABLE = "cannot-sign"

# Outside S3 a signature covers the body, which must therefore be held. The largest is Lambda's: 50 MB in base64.
MAX_BODY_BYTES = 72 << 20
# For all the bodies that one sandbox has held at once.
MAX_HELD_BYTES = 4 * MAX_BODY_BYTES
_LARGE_BYTES = 1 << 20


class AwsSigning:
    def __init__(self) -> None:
        self._held: dict[Exchange, int] = {}
        self._imported = False

    def wants(self, exchange: Exchange, held: Credential) -> bool:
        """Whether the request was signed with the placeholder. One signed with other keys is left as it is."""
        request, key_id = exchange.flow.request, held.secret.placeholder
        if not held.secret.is_aws:
            return False
        if authorization := request.headers.get("authorization"):
            return f"Credential={key_id}/" in authorization or authorization.startswith(f"AWS {key_id}:")
        return f"X-Amz-Credential={key_id}" in request.path or f"AWSAccessKeyId={key_id}" in request.path

    def hold_if_needed(self, exchange: Exchange) -> None:
        try:
            if read_claim(exchange.api_request()).payload:
                return
        except SbxError as error:
            _refuse(exchange, UNSIGNABLE, error)
            return
        if exchange.body_limit:
            # The wire guard holds it already, and its limit is the one that counts.
            return
        size = _largest_body(exchange.flow.request)
        if size > MAX_BODY_BYTES:
            _refuse(exchange, UNSIGNABLE, _too_large())
            return
        if size > _LARGE_BYTES:
            self._reserve(exchange, size)
        exchange.hold_body(max(size, _LARGE_BYTES))

    async def sign(self, exchange: Exchange, held: Credential, cache: SecretCache) -> dict[bytes, bytes]:
        """Sign, or refuse. Gives each real value that was sent, with what is to stand for it in a response."""
        self._held.pop(exchange, None)
        if exchange.oversized:
            _refuse(exchange, UNSIGNABLE, _too_large())
            return {}
        try:
            await self._import_botocore()
            keys = secrets_aws.parse_keys(await cache.value(held))
        except SbxError as error:
            _refuse(exchange, UNAVAILABLE, SbxError(f"the secret aws cannot be read: {error}", error.remedy))
            return {}
        outgoing, request = exchange.flow.request, exchange.api_request()
        if not request.values("host"):
            request = request._replace(headers=(*request.headers, ("host", outgoing.authority)))
        digest = hashlib.sha256()
        if len(request.body) > _LARGE_BYTES:
            await asyncio.to_thread(digest.update, request.body)
        else:
            digest.update(request.body)
        signed = sign(request, read_claim(request), keys, digest.hexdigest())
        outgoing.path = signed.path
        _set_headers(outgoing, signed.headers)
        return {real.encode(): held.secret.placeholder.encode() for real in (keys.key_id, keys.token)}

    def _reserve(self, exchange: Exchange, size: int) -> None:
        self._held = {other: taken for other, taken in self._held.items() if other.flow.id in other.session.open}
        sandbox = exchange.attempt.caller.sandbox
        if (
            size + sum(taken for one, taken in self._held.items() if one.attempt.caller.sandbox == sandbox)
            > MAX_HELD_BYTES
        ):
            reason = "too many large bodies are waiting to be signed; try again"
            raise Refused(built_in_refusal(UNSIGNABLE, reason), HTTPStatus.SERVICE_UNAVAILABLE)
        self._held[exchange] = size

    async def _import_botocore(self) -> None:
        if not self._imported:
            secrets_aws.require_botocore()
            await asyncio.to_thread(import_module, "botocore.credentials")
            self._imported = True


def _largest_body(request: http.Request) -> int:
    if (length := request.headers.get("content-length", "")).isdecimal():
        return int(length)
    is_open_ended = request.method in ("POST", "PUT") if request.is_http2 else "transfer-encoding" in request.headers
    return MAX_BODY_BYTES if is_open_ended else 0


def _set_headers(request: http.Request, headers: dict[str, str | None]) -> None:
    for name, value in headers.items():
        if value is None:
            request.headers.pop(name, None)
        else:
            request.headers[name.lower() if request.is_http2 else name] = value


def _too_large() -> SbxError:
    return SbxError(f"its body is over the limit of {MAX_BODY_BYTES >> 20} MiB", "upload it through S3")


def _refuse(exchange: Exchange, rule: str, error: SbxError) -> None:
    """Refuse in the service's own format, since an SDK shows nothing of any other answer."""
    request = exchange.api_request()
    exchange.fail(Refused(built_in_refusal(rule, str(error))))
    message = f"sbx cannot sign this request: {error}" + (f". Try: {error.remedy}" if error.remedy else "")
    exchange.deny(aws_denial(request, aws_calls.services_of(request, load_catalog.catalog()), message))
