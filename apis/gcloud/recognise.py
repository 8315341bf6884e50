"""Recognising a call to Google Cloud. Its operation is `Delete`, `DeleteBucket`, `Write` or `Read`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from ...policy.api_targets import NOT_KNOWN
from ...policy.commands import CommandLine
from ...policy.network.http_rules import path_interpretations
from ..request import ApiCall, ApiRequest
from .services import command_word, is_in, is_version, service_of, service_of_host

_READ_METHODS = {"GET", "HEAD", "OPTIONS"}
_METHOD_PARAMETERS = ("$httpmethod", "httpmethod", "$method", "_method", "x-http-method-override")
_RPC = re.compile(r"(?:\$rpc/)?(google\.[\w.]+/\w+)")
# In these APIs a method's name is the last segment of the path, with no colon before it.
_PATH_METHODS = (
    "compute",
    "sqladmin",
    "sql",
    "deploymentmanager",
    "bigquery",
    "identitytoolkit",
    "replicapool",
    "unknown",
)
_SCOPES = ("projects", "locations", "zones", "regions", "namespaces")
_SPARED_PATHS = re.compile(
    r"firestore .*/databases/[^/]+/documents/.+|spanner .*/databases/[^/]+/sessions/[^/]+"
    r"|apigee .*/(revisions/[^/]+/deployments|flowhooks/[^/]+)"
)


def calls(request: ApiRequest) -> Iterator[ApiCall]:
    """A call for each way in which the origin may read the request's path."""
    seen = set()
    for steps in path_interpretations(request.path):
        service = service_of(request.target, steps)
        if is_in("other_services", service):
            continue
        if rpc := _RPC.fullmatch("/".join(steps)):
            call = _rpc_call(request, service, rpc[1])
        else:
            call = _rest_call(request, service, steps)
        if call.operations not in seen:
            seen.add(call.operations)
            yield call


def is_rpc_deletion(request: ApiRequest) -> bool:
    """Such a call has one short message, which names what is deleted."""
    rpc = _RPC.fullmatch(request.bare_path.lower().removeprefix("/"))
    return rpc is not None and is_in("deleting", rpc[1].partition("/")[2])


def _rpc_call(request: ApiRequest, service: str, name: str) -> ApiCall:
    method = name.partition("/")[2]
    if is_in("deleting", method) and not is_in("spared", name):
        operation = "DeleteBucket" if name.startswith("google.storage.") and method == "deletebucket" else "Delete"
    else:
        operation = "Read" if is_in("reading", method) and not is_in("credentials", method) else "Write"
    resource = _first_text(request.body) if is_rpc_deletion(request) else NOT_KNOWN
    target = (("method", request.bare_path.removeprefix("/")), ("resource", resource))
    commands = _commands(service, tuple(resource.lower().split("/")), operation)
    return ApiCall(((f"gcloud:{service}:{operation}",),), target=target, writes=operation != "Read", commands=commands)


def _first_text(body: bytes) -> str:
    """By Google's convention, field 1 of a deletion's message is the resource's name. It counts only if it is alone."""
    message, name = body[5:], NOT_KNOWN
    if body[:1] == b"\0" and int.from_bytes(body[1:5]) == len(message) and message[:1] == b"\n" and len(message) > 2:
        size, start = (message[1], 2) if message[1] < 0x80 else ((message[1] & 0x7F) | message[2] << 7, 3)
        with suppress(UnicodeDecodeError):
            name = message[start:].decode() if start + size == len(message) else NOT_KNOWN
    return name


def _rest_call(request: ApiRequest, service: str, steps: tuple[str, ...]) -> ApiCall:
    methods = request.methods | {
        value.upper() for name, value in request.parameters if name.lower() in _METHOD_PARAMETERS
    }
    last, colon, verb = "".join(steps[-1:]).rpartition(":")
    if service == "storage" or steps[:3] == ("storage", "v1", "b"):
        service, operation = "storage", _storage_operation(request, methods, steps)
    else:
        has_verb = bool(colon and last) or service in _PATH_METHODS
        operation = _operation(methods, verb, has_verb, f"{service} {'/'.join(steps)}")
    place = steps.index("projects") + 1 if "projects" in steps[:-1] else 0
    project = (("project", steps[place].partition(":")[0]),) if place else ()
    target = (*project, ("method", ",".join(sorted(methods))), ("resource", request.bare_path))
    commands = _commands(service, steps, operation)
    return ApiCall(((f"gcloud:{service}:{operation}",),), target=target, writes=operation != "Read", commands=commands)


def _operation(methods: set[str], verb: str, has_verb: bool, place: str) -> str:
    """`verb` is the end of the path. Unless the API `has_verb` there, it may just be a resource's name."""
    is_deletion = "DELETE" in methods or ("POST" in methods and has_verb and is_in("deleting", verb))
    if is_deletion and not _SPARED_PATHS.fullmatch(place) and not (has_verb and is_in("spared", verb)):
        return "Delete"
    if is_in("credentials", verb):
        return "Write"
    asks_only = methods <= {"POST", "GET"} and has_verb and is_in("reading", verb) and verb != "queries"
    return "Read" if methods <= _READ_METHODS or asks_only else "Write"


def _storage_operation(request: ApiRequest, methods: set[str], steps: tuple[str, ...]) -> str:
    """The shell spares the removal of a single object or an entry of an ACL."""
    if methods <= _READ_METHODS:
        return "Read"
    names = {name.lower() for name, _ in request.parameters}
    steps = steps[1:] if steps[:2] == ("upload", "storage") else steps
    if steps[:1] == ("storage",) and is_version("".join(steps[1:2])):
        within = steps[4:5] if steps[2:3] == ("b",) else ("other",)
        if "DELETE" not in methods or within in (("o",), ("acl",), ("defaultobjectacl",)):
            return "Write"
        return "Delete" if within else "DeleteBucket"
    # In the XML API the bucket is the first segment of the path, unless the host names it.
    names_bucket = service_of_host(request.target) is not None and request.target.host.count(".") > 2
    if "POST" in methods and "delete" in names:
        return "DeleteBucket"
    return "DeleteBucket" if "DELETE" in methods and len(steps) <= (0 if names_bucket else 1) else "Write"


def _commands(service: str, steps: tuple[str, ...], operation: str) -> tuple[CommandLine, ...]:
    """gcloud mostly names a deletion by its service and collection, as in `gcloud compute instances delete`."""
    if operation == "DeleteBucket":
        return CommandLine(("gcloud", "storage", "buckets", "delete")), CommandLine(("gsutil", "rb"))
    if operation != "Delete":
        return ()
    start = next((place + 1 for place, step in enumerate(steps) if is_version(step)), 0)
    pairs = [
        step for place, step in enumerate(steps) if place >= start and (step != "global" or steps[place - 1] in _SCOPES)
    ]
    *outer, last = pairs[::2] or [""]
    within = [name for name in outer if name not in _SCOPES]
    group = command_word(service)
    spellings = [(group, *within, last), (group, last), (*within, last)]
    lines = [CommandLine(("gcloud", *words, "delete")) for words in spellings]
    return (*lines, CommandLine(("bq", "rm"))) if service == "bigquery" else tuple(lines)
