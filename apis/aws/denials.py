"""Refusals in each of AWS's protocols."""

from __future__ import annotations

import json
from collections.abc import Sequence
from xml.sax.saxutils import escape

from ...policy.text import printable
from ..denials import Denial, forbidden
from ..request import ApiRequest
from .catalog import AwsService

_CBOR = "smithy-rpc-v2-cbor"
_XML = {
    "ec2": "<Response><Errors><Error>{}</Error></Errors><RequestID>sbx</RequestID></Response>",
    "s3": "<Error>{}<RequestId>sbx</RequestId></Error>",
    "query": "<ErrorResponse><Error><Type>Sender</Type>{}</Error><RequestId>sbx</RequestId></ErrorResponse>",
}


def aws_denial(request: ApiRequest, services: Sequence[AwsService], message: str) -> Denial:
    protocol, message = _protocol(request, services), printable(message)
    if protocol in _XML:
        code = "UnauthorizedOperation" if protocol == "ec2" else "AccessDenied"
        error = _XML[protocol].format(f"<Code>{code}</Code><Message>{escape(message)}</Message>")
        return forbidden({"Content-Type": "text/xml"}, f'<?xml version="1.0" encoding="UTF-8"?>\n{error}'.encode())
    fields = {"__type": "AccessDeniedException", "message": message}
    if protocol == _CBOR:
        return forbidden({"Content-Type": "application/cbor", "Smithy-Protocol": "rpc-v2-cbor"}, _cbor_map(fields))
    media_type = "application/json" if protocol == "rest-json" else "application/x-amz-json-1.1"
    return forbidden({"Content-Type": media_type, "X-Amzn-ErrorType": fields["__type"]}, json.dumps(fields).encode())


def _protocol(request: ApiRequest, services: Sequence[AwsService]) -> str:
    """The protocol that the client used, as a service may have several."""
    if request.values("smithy-protocol"):
        return _CBOR
    if request.values("x-amz-target"):
        return "json"
    is_form = "Action=" in request.query or any("form-urlencoded" in value for value in request.values("content-type"))
    service = next((one for one in services if one.is_rest != is_form), services[0] if services else None)
    if service is None:
        return "query"
    if service.name in ("s3", "ec2"):
        return service.name
    return "rest-json" if service.protocols[0] == "rest-json" else "query"


def _cbor_map(fields: dict[str, str]) -> bytes:
    """A short map of strings, each with a two-byte length (RFC 8949, 3.1)."""
    texts = [text.encode() for pair in fields.items() for text in pair]
    return bytes([0xA0 + len(fields)]) + b"".join(b"\x79" + len(text).to_bytes(2) + text for text in texts)
