"""Kubernetes as an API family. A call's operation is its method, or EVICT."""

from __future__ import annotations

from ...policy.api_targets import NOT_KNOWN, Facts, values_of
from ...policy.text import printable
from ..denials import Denial, json_denial
from ..family import ApiFamily, Setup
from ..request import ApiCall, ApiRequest
from .dry_runs import MAX_OPTIONS_BYTES, has_options_in_body, is_dry_run
from .paths import BASE_PATH, ResourcePath, read_path
from .spelling import KubectlSpelling, command_lines

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete", "GET": "get", "HEAD": "get"}


class Kubernetes(ApiFamily):
    """The API of the servers that a stored context, `wire.kubernetes_servers` or an organisation's policy names."""

    spelling = KubectlSpelling()

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        return setup.registered

    def body_limit(self, request: ApiRequest, setup: Setup) -> int:
        return MAX_OPTIONS_BYTES if has_options_in_body(request, _path(request)) else 0

    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        path = _path(request)
        dry_run, verb = is_dry_run(request, path), _verb(request, path)
        operations = [_names(request, path, method) for method in sorted(request.methods, key=lambda one: one == "GET")]
        target = _target(request, path, verb)
        return ApiCall(
            tuple(operations),
            dry_run,
            target=target,
            writes=_writes(request, path, dry_run),
            commands=command_lines(verb, path, target),
        )

    def from_log(self, operation: str, request: ApiRequest, setup: Setup) -> ApiCall | None:
        """Behind a gateway, the logged path has a start that is not the API's."""
        call = self.recognise(request, setup)
        return call if call.target == request.identity and operation in call.operations[0] else None

    def denial(self, request: ApiRequest, message: str) -> Denial:
        return status_denial(message)


FAMILY = Kubernetes()


def status_denial(message: str) -> Denial:
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "reason": "Forbidden"}
    return json_denial({**status, "message": printable(message), "code": 403})


def _path(request: ApiRequest) -> ResourcePath | None:
    base = max(values_of(request.identity, BASE_PATH), key=len, default="")
    return read_path(request.path.removeprefix(base))


def _names(request: ApiRequest, path: ResourcePath | None, method: str) -> tuple[str, ...]:
    """An eviction is a POST too. On a path that cannot be read, any POST that mentions one may be one."""
    is_eviction = path.subresource == "eviction" if path else "evict" in request.path.lower() or "%" in request.path
    return ("kubernetes:EVICT", "kubernetes:POST") if method == "POST" and is_eviction else (f"kubernetes:{method}",)


def _verb(request: ApiRequest, path: ResourcePath | None) -> str:
    """The verb that RBAC knows the call by. Of several methods, the most harmful counts."""
    methods = request.methods
    method = next((one for one in ("DELETE", *_VERBS) if one in methods), request.method.upper())
    verb = _VERBS.get(method, method.lower())
    if path is None or not path.resource:
        return verb
    if verb == "get" and any(name == "watch" and value not in ("0", "false") for name, value in request.parameters):
        return "watch"
    return verb if path.name else {"get": "list", "delete": "deletecollection"}.get(verb, verb)


def _target(request: ApiRequest, path: ResourcePath | None, verb: str) -> Facts:
    """With no namespace, a call may reach into every one, as deleting a node or listing all Secrets does."""
    contexts = [("kube_context", name) for name in values_of(request.identity, "kube_context") or [NOT_KNOWN]]
    if path is None or not path.resource:
        return (*contexts, ("verb", verb), ("path", request.path.partition("?")[0]))
    facts = {
        "verb": verb,
        "group": path.group,
        "resource": path.resource,
        "subresource": path.subresource,
        "kube_namespace": path.namespace,
        "name": path.name,
    }
    return (*contexts, *((fact, value) for fact, value in facts.items() if value))


def _writes(request: ApiRequest, path: ResourcePath | None, dry_run: bool) -> bool:
    if path is None or path.hands_out_access:
        return True
    return not (dry_run or request.methods <= {"GET", "HEAD"} or (request.methods == {"POST"} and path.is_question))
