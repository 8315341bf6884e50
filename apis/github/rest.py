"""Recognising a write to GitHub's REST API."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import unquote

from ...policy.git_confinement import BRANCHES, Confinement, Repository
from ..git.refs import ref_call
from ..json_body import json_body
from ..request import READ_METHODS, ApiCall, ApiRequest
from ..routes import Route, matching_routes
from .hosts import repositories_host
from .operations import APPROVES, NOT_OWN_WORK, Operation, operations

# A file's content is in the body beside its branch.
MAX_BODY_BYTES = 16 << 20

_ON_REFS = [
    Route.parse(*pair)
    for pair in (
        ("create", "POST /repos/*/*/git/refs"),
        ("update", "PATCH /repos/*/*/git/refs/**"),
        ("update", "POST /repos/*/*/git/refs/**"),
        ("delete", "DELETE /repos/*/*/git/refs/**"),
        ("rename", "POST /repos/*/*/branches/**/rename"),
        ("merge", "POST /repos/*/*/merges"),
        ("sync", "POST /repos/*/*/merge-upstream"),
        ("commit", "PUT /repos/*/*/contents/**"),
        ("commit", "DELETE /repos/*/*/contents/**"),
    )
]
# For the calls that name their ref in the body, the member that does.
_REF_MEMBERS = {"create": "ref", "commit": "branch", "merge": "base", "sync": "branch"}
# These only work something out.
_READS = [
    Route.parse("read", f"POST {path}") for path in ("/markdown", "/markdown/raw", "/repos/*/*/releases/generate-notes")
]


def needs_body(request: ApiRequest, steps: tuple[str, ...], confinement: Confinement) -> bool:
    actions = {route.operation for route in matching_routes(_ON_REFS, request, _by_name(steps))}
    if confinement or "update" in actions:
        return bool(actions & {"update", *_REF_MEMBERS}) or "reviews" in steps
    # With no confinement a large file may still be committed. Its branch then counts as unknown.
    is_small = all(
        size.isdecimal() and len(size) < 9 and int(size) <= MAX_BODY_BYTES for size in request.values("content-length")
    )
    return is_small and bool(actions & {*_REF_MEMBERS})


def calls(request: ApiRequest, steps: tuple[str, ...], confinement: Confinement) -> Iterator[ApiCall]:
    """A call for each method that the origin may take the request to have, other than one that reads."""
    steps = _by_name(steps)
    repository = None
    if steps[:1] == ("repos",) and len(steps) > 2:
        repository = Repository(repositories_host(request.target), "/".join(steps[1:3]) if all(steps[1:3]) else "")
    for method in sorted(request.methods - READ_METHODS):
        one = request._replace(
            method=method, headers=tuple(pair for pair in request.headers if "method" not in pair[0])
        )
        if (on_refs := matching_routes(_ON_REFS, one, steps)) and repository:
            yield from _ref_calls(request, on_refs[0].operation, steps, repository, confinement)
        elif not matching_routes(_READS, one, steps):
            yield from _named_calls(one, steps, repository, confinement)


def _by_name(steps: tuple[str, ...]) -> tuple[str, ...]:
    """`/repositories/ID` has the routes of `/repos/OWNER/REPO`, for a repository whose name is not shown."""
    return ("repos", "", "", *steps[2:]) if steps[:1] == ("repositories",) else steps


def _named_calls(
    request: ApiRequest, steps: tuple[str, ...], repository: Repository | None, confinement: Confinement
) -> Iterator[ApiCall]:
    found = [one for one in operations() if matching_routes(one.routes, request, steps)]
    # GitHub takes a POST for a PATCH, for clients that cannot send one.
    if not found and request.method == "POST":
        found = [one for one in operations() if matching_routes(one.routes, request._replace(method="PATCH"), steps)]
    for operation in found or [Operation("OtherWrite")]:
        call = operation.call(repository, (("method", request.method), ("path", request.bare_path)), confinement)
        if operation.name == "Review" and confinement and _may_approve(request):
            call = call._replace(confined=confinement.refuse(APPROVES))
        yield call


def _ref_calls(
    request: ApiRequest, action: str, steps: tuple[str, ...], repository: Repository, confinement: Confinement
) -> Iterator[ApiCall]:
    if action == "rename":
        call = ref_call("github", "delete", repository, _as_sent(request, steps[4:-1], BRANCHES), confinement)
        yield call._replace(confined=confinement.refuse(NOT_OWN_WORK))
    elif action in _REF_MEMBERS:
        member, start = _REF_MEMBERS[action], "" if action == "create" else BRANCHES
        # With no branch, a commit goes to the default one.
        for name in _given(request, member) or [None]:
            ref = start + name.removeprefix(start) if isinstance(name, str) else ""
            call = ref_call("github", "create" if action == "create" else "update", repository, ref, confinement)
            yield call._replace(confined=confinement.refuse(NOT_OWN_WORK)) if action in ("merge", "sync") else call
    else:
        is_forced = action == "update" and any(value not in (False, "false") for value in _given(request, "force"))
        ref = _as_sent(request, steps[5:], "refs/")
        yield ref_call("github", "force" if is_forced else action, repository, ref, confinement)


def _as_sent(request: ApiRequest, steps: tuple[str, ...], start: str) -> str:
    """A ref's name from the path, in its own letter case. Empty if the path does not show it plainly."""
    path, name = unquote(request.bare_path), unquote("/".join(steps)).lower()
    place = path.lower().rfind(name) if len(path.lower()) == len(path) else -1
    return start + path[place : place + len(name)] if place >= 0 else ""


def _may_approve(request: ApiRequest) -> bool:
    return any(str(event).upper() not in ("COMMENT", "REQUEST_CHANGES") for event in _given(request, "event"))


def _given(request: ApiRequest, member: str) -> list[object]:
    """A parameter's values in the query and the body. None stands for a body that cannot be read."""
    found: list[object] = [value for name, value in request.parameters if name.partition("[")[0] == member]
    try:
        document = json_body(request) if request.body or not request.complete else {}
    except ValueError:
        document = None
    if not isinstance(document, dict) or ";" in request.query:
        return [*found, None]
    # The query alone does not count, as GitHub may ignore it.
    return [*found, document.get(member)] if found or member in document else []
