"""The parameters of a call to AWS, as one flat list whatever its protocol."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote_plus

from ..request import ApiRequest
from .catalog import AwsService

# DynamoDB's largest batch.
MAX_DOCUMENT_BYTES = 16 << 20
# A body is parsed on the event loop, and the time that takes goes by its values more than by its bytes.
_MAX_VALUES = 100_000

# CBOR keeps text as it is, between bytes that give its length.
_CBOR_ARN = re.compile(rb"arn:aws[a-z-]*:[a-z0-9-]+:[a-z0-9-]*:\d{12}:[\w/:.+=@-]*")


class Parameter(NamedTuple):
    """One value. `path` has the names that lead to it, in lower case, without the numbers of a list's members."""

    path: tuple[str, ...]
    value: str


class Parameters(NamedTuple):
    """Those of the query and of the body. `complete` is false if the body may hold others."""

    found: list[Parameter]
    complete: bool

    def values(self, name: str) -> list[str]:
        return [value for path, value in self.found if path == (name,)]


def document_limit(request: ApiRequest, services: Sequence[AwsService]) -> int:
    """How much of a JSON or CBOR body to hold. One with no length may be a stream, which must not be held."""
    length = "".join(request.values("content-length"))
    if not (services and _encoding(request) and length.isascii() and length.isdecimal() and len(length) < 12):
        return 0
    return int(length) if int(length) <= MAX_DOCUMENT_BYTES and not _is_rest(services) else 0


def read_parameters(request: ApiRequest, services: Sequence[AwsService]) -> Parameters:
    found = list(_in_form(request.query))
    if _is_rest(services):
        return Parameters(found, True)
    try:
        return Parameters(found + list(_in_body(request)), True)
    except (ValueError, RecursionError, zlib.error):
        return Parameters(found, False)


def _is_rest(services: Sequence[AwsService]) -> bool:
    """Such a service names its resource in the path, and its body may be any bytes. So may a customer's own API."""
    return all(service.is_rest for service in services)


def _encoding(request: ApiRequest) -> str:
    media_type = " ".join(request.values("content-type")).lower()
    return "cbor" if "cbor" in media_type else "json" if "json" in media_type else ""


def _in_body(request: ApiRequest) -> Iterator[Parameter]:
    """Raises ValueError for a body that was not held, or cannot be read."""
    body = request.body
    lengths = request.values("content-length")
    is_empty = lengths == ["0"] or not (lengths or request.values("transfer-encoding") or _encoding(request))
    if not request.complete or not (body or is_empty):
        raise ValueError("the body was not held")
    if body and "gzip" in "".join(request.values("content-encoding")).lower():
        inflater = zlib.decompressobj(wbits=31)
        body = inflater.decompress(body, MAX_DOCUMENT_BYTES)
        if not inflater.eof or inflater.unused_data:
            raise ValueError("the body is too large")
    if _encoding(request) == "cbor":
        return (Parameter(("arn",), arn.decode()) for arn in _CBOR_ARN.findall(body))
    if sum(map(body.count, (b",", b"[", b"{", b"&"))) > _MAX_VALUES:
        raise ValueError("the body has too many values")
    if body and (_encoding(request) or request.values("x-amz-target")):
        # Pairs are kept as they are, since an origin may take either of two that have one name.
        return _in_json(json.loads(body, object_pairs_hook=tuple), ())
    return _in_form(body.decode(errors="replace"))


def _in_form(form: str) -> Iterator[Parameter]:
    for field in filter(None, form.split("&")):
        name, _, value = map(unquote_plus, field.partition("="))
        steps = name.strip().lower().split(".")
        yield Parameter(tuple(step for step in steps if step != "member" and not step.isdecimal()), value)


def _in_json(value: object, path: tuple[str, ...]) -> Iterator[Parameter]:
    if len(path) > 64:
        raise ValueError("the body is nested too deeply")
    if isinstance(value, tuple):
        for name, inner in value:
            # A batch for DynamoDB has its tables as keys.
            if path == ("requestitems",):
                yield Parameter(("tablename",), name)
            yield from _in_json(inner, (*path, name.lower()))
    elif isinstance(value, list):
        for inner in value:
            yield from _in_json(inner, path)
    elif value is not None:
        yield Parameter(path, value if isinstance(value, str) else json.dumps(value))
