"""Recognising a call to Google Cloud. Its operation is `Delete`, `DeleteBucket`, `Write` or `Read`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from urllib.parse import unquote

from ...policy.api_targets import NOT_KNOWN
from ...policy.commands import CommandLine
from ...policy.network.http_rules import path_interpretations
from ..command_lines import UNSHOWN
from ..request import READ_METHODS, ApiCall, ApiRequest
from .services import bucket_in, command_word, is_in, is_version, service_of

_METHOD_PARAMETERS = ("$httpmethod", "httpmethod", "$method", "_method", "x-http-method-override")
_RPC = re.compile(r"(?:\$rpc/)?(\w+(?:\.\w+){2,}/\w+)")
_OVERRIDE_HEADER = re.compile(r"(?i)method(?:-override)?\s*:\s*(\w+)")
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
    r"|apigee .*/(revisions/[^/]+/deployments|flowhooks/[^/]+)|gkeonprem .*:unenroll"
    r"|firebasestorage v0/b/[^/]+/o/.+|oslogin [^/]+/users/[^/]+/sshpublickeys/[^/]+|\S+ mcp"
)
# A deletion that is a POST to the resource itself.
_DELETING_PATHS = re.compile(r"servicenetworking [^/]+/services/[^/]+/connections/[^/]+")


def calls(request: ApiRequest) -> Iterator[ApiCall]:
    """A call for each way in which the origin may read the request's path."""
    found: dict[object, ApiCall] = {}
    methods = methods_of(request)
    for steps in path_interpretations(request.path):
        service = service_of(request.target, steps)
        if is_in("other_services", service):
            continue
        rpc = _RPC.fullmatch("/".join(steps)) if "POST" in methods else None
        readings = [_rpc_call(request, service, rpc[1])] if rpc else []
        # A bucket's name can have dots too, so only a bare POST is certain to be an RPC.
        if not rpc or methods != {"POST"} or request.query:
            readings.append(_rest_call(request, methods, service, steps))
        for call in readings:
            found.setdefault((call.operations, *(tuple(line.words) for line in call.commands)), call)
    return iter(found.values())


def methods_of(request: ApiRequest) -> set[str]:
    """Google also takes a method, or the header that overrides it, from the query."""
    methods = request.methods
    for name, value in request.parameters:
        if name.lower() in _METHOD_PARAMETERS:
            methods.add(value.strip().upper())
        elif name.lower() == "$httpheaders":
            methods.update(map(str.upper, _OVERRIDE_HEADER.findall(value)))
    return methods


def is_rpc_deletion(request: ApiRequest) -> bool:
    """Such a call has one short message, which names what is deleted."""
    rpc = _RPC.fullmatch(request.bare_path.lower().removeprefix("/"))
    return rpc is not None and is_in("deleting", rpc[1].partition("/")[2])


def _rpc_call(request: ApiRequest, service: str, name: str) -> ApiCall:
    method = name.partition("/")[2]
    if is_in("deleting", method) and not is_in("spared", name):
        is_whole = name.startswith("google.storage.") and method in ("deletebucket", "deletefolderrecursive")
        operation = "DeleteBucket" if is_whole else "Delete"
    else:
        operation = "Read" if is_in("reading", method) and not is_in("credentials", method) else "Write"
    resource = _first_text(request.body) if is_rpc_deletion(request) else NOT_KNOWN
    target = (("method", request.bare_path.removeprefix("/")), ("resource", resource))
    steps = tuple(resource.lower().split("/"))
    name = UNSHOWN if resource == NOT_KNOWN else resource.rpartition("/")[2]
    if operation == "DeleteBucket":
        name = _after("buckets", steps) or UNSHOWN
    commands = _commands(service, steps, operation, method, name)
    return ApiCall(((f"gcloud:{service}:{operation}",),), target=target, writes=operation != "Read", commands=commands)


def _first_text(body: bytes) -> str:
    """By Google's convention, field 1 of a deletion's message is the resource's name. It counts only if it is alone."""
    message, name = body[5:], NOT_KNOWN
    if body[:1] == b"\0" and int.from_bytes(body[1:5]) == len(message) and message[:1] == b"\n" and len(message) > 2:
        size, start = (message[1], 2) if message[1] < 0x80 else ((message[1] & 0x7F) | message[2] << 7, 3)
        with suppress(UnicodeDecodeError):
            name = message[start:].decode() if start + size == len(message) else NOT_KNOWN
    return name


def _rest_call(request: ApiRequest, methods: set[str], service: str, steps: tuple[str, ...]) -> ApiCall:
    last, colon, verb = "".join(steps[-1:]).rpartition(":")
    if service == "storage" or steps[:3] == ("storage", "v1", "b"):
        service, operation = "storage", _storage_operation(request, methods, steps)
    else:
        has_verb = bool(colon and last) or service in _PATH_METHODS
        operation = _operation(methods, verb, has_verb, f"{service} {'/'.join(steps)}")
    project = (("project", _after("projects", steps)),) if "projects" in steps[:-1] else ()
    target = (*project, ("method", ",".join(sorted(methods))), ("resource", request.bare_path))
    name = _bucket(request, steps) if operation == "DeleteBucket" else _name(request, steps)
    commands = _commands(service, steps, operation, verb if colon else "", name)
    return ApiCall(((f"gcloud:{service}:{operation}",),), target=target, writes=operation != "Read", commands=commands)


def _after(collection: str, steps: tuple[str, ...]) -> str:
    return steps[steps.index(collection) + 1] if collection in steps[:-1] else ""


def _name(request: ApiRequest, steps: tuple[str, ...]) -> str:
    """The resource's own name, in its letter case. Only a DELETE is sure to have it at the end of its path."""
    name = unquote(request.bare_path.rpartition("/")[2])
    if request.method == "DELETE" and steps[-1:] == (name.lower(),):
        return name
    return name.removesuffix(":destroy") if name.endswith(":destroy") else UNSHOWN


def _bucket(request: ApiRequest, steps: tuple[str, ...]) -> str:
    in_path = _after("b", steps) if is_json_storage(steps) else bucket_in(request.target) or "".join(steps[:1])
    return in_path or UNSHOWN


def _operation(methods: set[str], verb: str, has_verb: bool, place: str) -> str:
    """`verb` is the end of the path. Unless the API `has_verb` there, it may just be a resource's name."""
    names_deletion = has_verb and is_in("deleting", verb) and not is_in("spared", verb)
    if "DELETE" in methods and not _SPARED_PATHS.fullmatch(place):
        return "Delete"
    if "POST" in methods and (names_deletion or _DELETING_PATHS.fullmatch(place)):
        return "Delete"
    # Of these methods, only `access` is also a likely name for a resource.
    if is_in("credentials", verb) and not place.endswith("/access"):
        return "Write"
    asks_only = methods <= {"POST", "GET"} and has_verb and is_in("reading", verb) and verb != "queries"
    return "Read" if methods <= READ_METHODS or asks_only else "Write"


def _storage_operation(request: ApiRequest, methods: set[str], steps: tuple[str, ...]) -> str:
    """The shell spares the removal of a single object or an entry of an ACL."""
    if methods <= READ_METHODS:
        return "Read"
    names = {name.lower() for name, _ in request.parameters}
    if is_json_storage(steps):
        steps = steps[steps.index("storage") :]
        within = steps[4:5] if steps[2:3] == ("b",) else ("other",)
        if "POST" in methods and within == ("folders",) and steps[-1] == "deleterecursive":
            return "DeleteBucket"
        if "DELETE" not in methods or within in (("o",), ("acl",), ("defaultobjectacl",)):
            return "Write"
        return "Delete" if within else "DeleteBucket"
    # In the XML API the bucket is the first segment of the path, unless the host names it.
    if "POST" in methods and "delete" in names:
        return "DeleteBucket"
    return "DeleteBucket" if "DELETE" in methods and len(steps) <= (0 if bucket_in(request.target) else 1) else "Write"


def is_json_storage(steps: tuple[str, ...]) -> bool:
    """Whether a path is one of Storage's JSON API, and not of its XML API."""
    steps = tuple(dropwhile(("resumable", "upload", "download", "batch").__contains__, steps))
    return steps[:1] == ("storage",) and is_version("".join(steps[1:2]))


def _commands(service: str, steps: tuple[str, ...], operation: str, method: str, name: str) -> tuple[CommandLine, ...]:
    """gcloud mostly names a deletion by its service and collection, as in `gcloud compute instances delete`."""
    if operation == "DeleteBucket":
        starts = ("gcloud", "storage", "buckets", "delete"), ("gsutil", "rb")
        return tuple(CommandLine((*start, f"gs://{name}")) for start in starts)
    if operation != "Delete":
        return ()
    start = next((place + 1 for place, step in enumerate(steps) if is_version(step)), 0)
    pairs = [
        step for place, step in enumerate(steps) if place >= start and (step != "global" or steps[place - 1] in _SCOPES)
    ]
    *outer, last = pairs[::2] or [""]
    within = [collection for collection in outer if collection not in _SCOPES]
    group = command_word(service)
    spellings = [(group, *within, last), (group, last), (*within, last)]
    verb = "destroy" if method.startswith("destroy") else "delete"
    options = {"--project": [_after("projects", steps) or UNSHOWN]}
    lines = [CommandLine(("gcloud", *words, verb, name), options) for words in spellings]
    return (*lines, CommandLine(("bq", "rm", UNSHOWN))) if service == "bigquery" else tuple(lines)
