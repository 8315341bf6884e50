"""Recognising a call to a Kubernetes API server. Its operation is its method."""

from __future__ import annotations

import json

from ..policy.network.http_rules import path_interpretations
from ..policy.text import printable
from .denials import Denial, forbidden
from .family import ApiFamily, Setup
from .request import ApiCall, ApiRequest

# The options of a DELETE are a few dozen bytes.
MAX_OPTIONS_BYTES = 16 << 10


class Kubernetes(ApiFamily):
    """The API of the Kubernetes servers that `wire.kubernetes_servers` or an organisation's policy lists."""

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        return setup.registered and setup.guards("kubernetes")

    def body_limit(self, request: ApiRequest, setup: Setup) -> int:
        return MAX_OPTIONS_BYTES if _has_options_in_body(request) else 0

    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        return ApiCall(tuple((f"kubernetes:{method}",) for method in sorted(request.methods)), _is_dry_run(request))

    def denial(self, request: ApiRequest, message: str) -> Denial:
        status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "reason": "Forbidden"}
        body = json.dumps({**status, "message": printable(message), "code": 403})
        return forbidden({"Content-Type": "application/json"}, body.encode())


FAMILY = Kubernetes()


def _has_options_in_body(request: ApiRequest) -> bool:
    return request.method.upper() == "DELETE"


def _is_dry_run(request: ApiRequest) -> bool:
    # The server hands these on to a pod, a node or an extension, which knows nothing of dry runs.
    if any({"proxy", "exec", "attach", "portforward"} & set(path) for path in path_interpretations(request.path)):
        return False
    if len(request.methods) > 1 or ";" in request.query or "#" in request.path:
        return False
    if not _has_options_in_body(request) or (request.complete and not request.body):
        return {value for name, value in request.parameters if name == "dryRun"} == {"All"}
    # A DELETE that has a body takes its options from there, and ignores those in its query.
    try:
        options = json.loads(request.body.decode(), object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return False
    flags = [pair for pair in options if pair[0].lower() == "dryrun"] if isinstance(options, tuple) else []
    return request.complete and not request.values("content-encoding") and flags == [("dryRun", ["All"])]
