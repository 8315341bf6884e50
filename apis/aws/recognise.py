"""Recognising a call to AWS: its service, and its operation in each of AWS's protocols.

A request may name several operations, say one in a header and another in its body. Which of them an origin obeys is
not documented, so all are reported.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl, unquote, unquote_plus

from ...policy.network.http_rules import path_interpretations
from ..request import READ_METHODS, ApiCall, ApiRequest
from ..routes import matching_routes
from . import hosts as aws_hosts
from .catalog import AwsService, Catalog, Routes

# The largest usual forms fit: a batch of CloudWatch metrics is 1 MB, and an SNS message 256 KiB before escaping.
MAX_FORM_BYTES = 1 << 20

_SCOPE = re.compile(r"/([^/\s,]+)/aws4_request", re.IGNORECASE)
_SERVICE = re.compile(r"[a-z0-9-]{1,64}")
_OPERATION = re.compile(r"[A-Z][A-Za-z0-9]{0,127}")
_CBOR_PATH = re.compile(r"/operation/+([^/;]*)", re.IGNORECASE)
_FORM_FIELD = re.compile(r"(?:^|[&;])([^&;=]{6,40})=([^&;]*)")
_STRUCTURED = re.compile(r"\s*application/(x-amz-(json|cbor)-1\.[01]|cbor|vnd\.amazon\.eventstream)\s*(;.*)?", re.I)
_ODD_FORM = re.compile(r"multipart/|charset\s*=\s*\"?(?!\"?(utf-?8|us-ascii|iso-8859-1)\b)", re.IGNORECASE)


def signing_names(request: ApiRequest) -> set[str]:
    """The services in the credential scopes of a signed request or a presigned URL."""
    texts = request.values("authorization")
    if "aws4" in unquote(request.query).lower():
        texts += [value for name, value in request.parameters if name.lower() == "x-amz-credential"]
    return {name.lower() for text in texts for name in _SCOPE.findall(text)}


def services_of(request: ApiRequest, catalog: Catalog) -> list[AwsService]:
    """The services that a request may be for, by its signature and its host. None, if it is no call to AWS."""
    host = aws_hosts.classify(request.target)
    if host and host.kind != "endpoint":
        return []
    signed = [service for name in sorted(signing_names(request)) for service in catalog.signed_as(name)]
    addressed = catalog.at_endpoint(host.labels) if host else []
    found = [service for service in signed if service in addressed] or dict.fromkeys(signed + addressed)
    # Of those that share an API, its owner comes first, so that a call to RDS is not reported as one to DocumentDB.
    return sorted(found, key=lambda service: service.name != service.signing_name)


def unlisted_services(request: ApiRequest) -> list[AwsService]:
    """Stand-ins for services that are newer than the catalog, so that an operation in a header is still seen."""
    host = aws_hosts.classify(request.target)
    names = sorted(filter(_SERVICE.fullmatch, signing_names(request))) if host and host.kind == "endpoint" else []
    return [AwsService(name, name, name, ("json",)) for name in names]


def has_small_form(request: ApiRequest, services: Sequence[AwsService]) -> bool:
    """Whether the body may be a form, and holding it would stop neither a stream nor a large email."""
    is_large = any(size.isdecimal() and int(size) > MAX_FORM_BYTES for size in request.values("content-length"))
    return not is_large and any(service.takes_forms for service in services)


def needs_body(request: ApiRequest, services: Sequence[AwsService]) -> bool:
    """Whether the body may be a form that names an operation. Services that have moved to JSON still take those."""
    types = request.values("content-type")
    structured = bool(types) and all(map(_STRUCTURED.fullmatch, types))
    return any(service.takes_forms or not (service.is_rest or structured) for service in services)


def recognise(request: ApiRequest, services: Sequence[AwsService], catalog: Catalog, routes: Routes) -> ApiCall:
    """`request` must have the start of its body if `needs_body` says so, and `routes` those of the REST services."""
    found: dict[tuple[str, str], dict[str, None]] = {}
    remote = [service for service in services if not service.is_rest]
    form, doubt = _form(request) if needs_body(request, services) else ("", "")
    names = named_operations(request, form) if remote else []
    if not all(map(_OPERATION.fullmatch, names)):
        names, doubt = list(filter(_OPERATION.fullmatch, names)), "its operation's name is malformed"
    pairs = [(service, name) for name in names for service in remote]
    pairs += [(service, name) for service in services for name in _routed(request, service, routes)]
    for service, name in pairs:
        found.setdefault((service.signing_name, name), {})[f"aws:{service.name}:{name}"] = None
    if not found and not doubt and not is_plain_fetch(request):
        unrouted = any(service.is_rest and service.name not in routes for service in services)
        doubt = "telling its operations apart needs botocore" if unrouted else "it names no known operation"
    dry_run = (
        [service.name for service in services] == ["ec2"]
        and not any(name in catalog.without_dry_run for name in names)
        and _is_dry_run(request, form)
    )
    return ApiCall(tuple(map(tuple, found.values())), dry_run and not doubt, doubt)


def named_operations(request: ApiRequest, form: str = "") -> list[str]:
    """The operations named by the query protocol, the JSON protocol and the CBOR protocol."""
    return list(dict.fromkeys([*_actions(request.query), *_actions(form), *_outside_forms(request)]))


def is_plain_fetch(request: ApiRequest) -> bool:
    """An unsigned read that names nothing, such as a health check or the download of a signing certificate."""
    signed = request.values("authorization") or "signature=" in unquote(request.query).lower()
    has_body = request.values("transfer-encoding") or set(request.values("content-length")) - {"0"} or request.body
    return request.methods <= READ_METHODS and not (signed or has_body or named_operations(request))


def _outside_forms(request: ApiRequest) -> Iterator[str]:
    for targets in request.values("x-amz-target"):
        yield from (re.split(r"[.#]", target)[-1].strip() for target in targets.split(","))
    yield from _CBOR_PATH.findall(unquote(request.path.partition("?")[0]))


def _actions(form: str) -> list[str]:
    # Some servers also split a form at semicolons, and AWS's take `Operation` for `Action`.
    fields = _FORM_FIELD.findall(form)
    return [
        unquote_plus(value) for key, value in fields if unquote_plus(key).strip().lower() in ("action", "operation")
    ]


def _form(request: ApiRequest) -> tuple[str, str]:
    """The body as a form, and why that may not be all that the origin reads in it."""
    body, complete = request.body, request.complete
    encodings = [value.strip().lower() for value in request.values("content-encoding")]
    if body and encodings == ["gzip"]:
        inflater = zlib.decompressobj(wbits=31)
        try:
            body = inflater.decompress(body, MAX_FORM_BYTES + 1)
        except zlib.error:
            return "", "its body is not valid gzip"
        complete = complete and inflater.eof and not inflater.unused_data
    elif body and encodings not in ([], ["identity"]):
        return "", "its body has an encoding that is not read"
    if body and any(map(_ODD_FORM.search, request.values("content-type"))):
        return "", "its body is not a plain form"
    return body.decode("latin-1"), "" if complete else f"its body is over the limit of {MAX_FORM_BYTES >> 20} MiB"


def _is_dry_run(request: ApiRequest, form: str) -> bool:
    """Whether DryRun is set, beyond dispute, in each place that names an operation."""
    places = [text for text in (request.query, form) if text]
    if not any(map(_actions, places)) or any(_outside_forms(request)) or not request.complete:
        return False
    for text in places:
        flags = [pair for pair in parse_qsl(text, keep_blank_values=True) if "dryrun" in pair[0].lower()]
        disputed = (
            ";" in text or "#" in text or any(pair not in (("DryRun", "true"), ("DryRun", "True")) for pair in flags)
        )
        if disputed or (_actions(text) and not flags):
            return False
    return True


def _routed(request: ApiRequest, service: AwsService, routes: Routes) -> list[str]:
    if not (known := routes.get(service.name)):
        return []
    paths = path_interpretations(request.path)
    if service.name == "s3":
        styles = aws_hosts.bucket_in_host(request.target)
        # With no bucket in the path, anything but a listing can only be for one that the host names.
        styles |= {True} if () in paths and request.methods != {"GET"} else set()
        paths = [("bucket", *path) if in_host else path for path in paths for in_host in sorted(styles)]
    return [route.operation for path in paths for route in matching_routes(known, request, path)]
