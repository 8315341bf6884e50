"""Whether a Kubernetes API server is sure to take a request for a dry run."""

from __future__ import annotations

import json

from ..request import ApiRequest
from .paths import ResourcePath

# The options of a DELETE or an eviction are a few dozen bytes.
MAX_OPTIONS_BYTES = 16 << 10
_DRY_RUN = [("dryRun", ["All"])]


def has_options_in_body(request: ApiRequest, path: ResourcePath | None) -> bool:
    method = request.method.upper()
    return method == "DELETE" or (method == "POST" and path is not None and path.subresource == "eviction")


def is_dry_run(request: ApiRequest, path: ResourcePath | None) -> bool:
    # The server hands a session or a proxied request on to a pod or a node, which knows nothing of dry runs.
    if path is None or not path.resource or (path.subresource and path.hands_out_access) or ";" in request.query:
        return False
    if len(request.methods) > 1 or not request.methods <= {"POST", "PUT", "PATCH", "DELETE"} or not request.complete:
        return False
    in_query = {value for name, value in request.parameters if name == "dryRun"} == {"All"}
    if not has_options_in_body(request, path) or not request.body:
        return in_query
    if request.values("content-encoding"):
        return False
    try:
        # Pairs are kept as they are, since the server may take either of two that have one name.
        options = json.loads(request.body.decode(), object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        options = None
    # A DELETE that has a body takes its options from there, and ignores those in its query.
    if path.subresource != "eviction":
        return _fields(options, "dryrun") == _DRY_RUN
    # An eviction takes them from either place, and fails if the two disagree.
    nested = _fields(options, "deleteoptions")
    in_body = [name for name, _ in nested] == ["deleteOptions"] and _fields(nested[0][1], "dryrun") == _DRY_RUN
    return in_query or in_body


def _fields(document: object, name: str) -> list[tuple[str, object]]:
    """The members of a JSON object that have this name, in any letter case."""
    return [pair for pair in document if pair[0].lower() == name] if isinstance(document, tuple) else []
