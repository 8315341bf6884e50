"""Azure as an API family."""

from __future__ import annotations

from itertools import product
from xml.sax.saxutils import escape

from ...policy.commands import CommandLine
from ...policy.network.hosts import Target
from ...policy.network.http_rules import path_interpretations
from ...policy.text import printable
from ..batches import MAX_BATCH_BYTES, MAX_REQUESTS, inner_request, multipart_requests
from ..denials import Denial, forbidden, json_denial
from ..family import ApiFamily, CommandSpelling, Setup
from ..json_body import json_body
from ..request import ApiCall, ApiRequest
from .recognise import SHOWN_COMMANDS, call_of, plane_of


class AzSpelling(CommandSpelling):
    """The spelling of `az GROUP… delete`. Azure's names are alike in any letter case."""

    def covers(self, rule: CommandLine, call: ApiCall) -> int:
        options = {name: [value.lower() for value in values] for name, values in rule.options.items()}
        return self.covers_as_written(CommandLine(rule.words, options), call)

    def shows(self, rule: CommandLine) -> bool:
        has_known_options = rule.options.keys() <= {"--name", "--resource-group", "--subscription"}
        return rule.words[0] == "az" and rule.words[1:] in SHOWN_COMMANDS and has_known_options


class Azure(ApiFamily):
    """Resource Manager, and the data planes that az reaches most: Key Vault, Storage and the directory."""

    spelling = AzSpelling()
    has_known_hosts = True

    def inspects(self, target: Target) -> bool:
        return plane_of(target) is not None

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        return setup.registered or self.inspects(request.target) or request.is_for_service("azure")

    def body_limit(self, request: ApiRequest, setup: Setup) -> int:
        return MAX_BATCH_BYTES if _is_batch(request) else 0

    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        if not _is_batch(request):
            return call_of(request)
        try:
            is_multipart = "multipart/" in "".join(request.values("content-type")).lower()
            requests = multipart_requests(request) if is_multipart else _json_requests(request)
        except ValueError as error:
            return ApiCall(doubt=str(error))
        # Each inner request inherits the batch's query, which in Storage is what makes a batch.
        if any(_has_batch_path(one) for one in requests):
            return ApiCall(doubt="its batch holds another")
        return ApiCall(parts=tuple(map(call_of, requests)), writes=False)

    def denial(self, request: ApiRequest, message: str) -> Denial:
        message = printable(message, 1000)
        # Only Storage's clients send this header, which tells an emulator's calls too.
        if (plane_of(request.target) or ("storage" if request.values("x-ms-version") else "")) != "storage":
            return json_denial({"error": {"code": "AuthorizationFailed", "message": message}})
        error = f"<Error><Code>AuthorizationFailure</Code><Message>{escape(message)}</Message></Error>"
        headers = {"Content-Type": "application/xml", "x-ms-error-code": "AuthorizationFailure"}
        return forbidden(headers, f'<?xml version="1.0" encoding="utf-8"?>{error}'.encode())


FAMILY = Azure()


def _is_batch(request: ApiRequest) -> bool:
    in_query = any((name.lower(), value.lower()) == ("comp", "batch") for name, value in request.parameters)
    return "POST" in request.methods and (in_query or _has_batch_path(request))


def _has_batch_path(request: ApiRequest) -> bool:
    paths = path_interpretations(request.path) if "POST" in request.methods else ()
    may_be_table = plane_of(request.target) == "storage"
    return any((steps == ("batch",) and not may_be_table) or steps[-1:] == ("$batch",) for steps in paths)


def _json_requests(batch: ApiRequest) -> list[ApiRequest]:
    """Resource Manager's batch and Graph's name the same things a little differently, in any letter case."""
    entries = _members(json_body(batch)).get("requests")
    if not isinstance(entries, list) or len(entries) > MAX_REQUESTS:
        raise ValueError(f"its batch has no list of at most {MAX_REQUESTS} requests")
    # Graph's URLs leave out the version that the batch's own path has.
    start = "".join(f"/{step}" for step in path_interpretations(batch.path)[0][:-1])
    requests = []
    for entry in map(_members, entries):
        methods, urls = (
            [entry[key] for key in keys if key in entry] for keys in (("httpmethod", "method"), ("url", "relativeurl"))
        )
        if not urls or not all(isinstance(text, str) for text in (*methods, *urls)):
            raise ValueError("a part of its batch is no request")
        headers = [(name, str(value)) for name, value in _members(entry.get("headers") or {}).items()]
        for url, method in product(urls, methods or ["GET"]):
            requests.append(inner_request(batch, str(method), str(url), headers, start))
    return requests


def _members(value: object) -> dict[str, object]:
    if not isinstance(value, dict) or len(members := {name.lower(): one for name, one in value.items()}) < len(value):
        raise ValueError("its batch is malformed")
    return members
