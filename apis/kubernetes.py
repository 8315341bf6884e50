"""Recognising a call to a Kubernetes API server. Its operation is its method."""

from __future__ import annotations

import json

from ..policy.network.http_rules import path_interpretations
from .request import ApiCall, ApiRequest

# The options of a DELETE are a few dozen bytes.
MAX_OPTIONS_BYTES = 16 << 10


def needs_body(request: ApiRequest) -> bool:
    return request.method.upper() == "DELETE"


def recognise(request: ApiRequest) -> ApiCall:
    return ApiCall(tuple((f"kubernetes:{method}",) for method in sorted(request.methods)), _is_dry_run(request))


def _is_dry_run(request: ApiRequest) -> bool:
    # The server hands these on to a pod, a node or an extension, which knows nothing of dry runs.
    if any({"proxy", "exec", "attach", "portforward"} & set(path) for path in path_interpretations(request.path)):
        return False
    if len(request.methods) > 1 or ";" in request.query or "#" in request.path:
        return False
    if not needs_body(request) or (request.complete and not request.body):
        return {value for name, value in request.parameters if name == "dryRun"} == {"All"}
    # A DELETE that has a body takes its options from there, and ignores those in its query.
    try:
        options = json.loads(request.body.decode(), object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return False
    flags = [pair for pair in options if pair[0].lower() == "dryrun"] if isinstance(options, tuple) else []
    return request.complete and not request.values("content-encoding") and flags == [("dryRun", ["All"])]
