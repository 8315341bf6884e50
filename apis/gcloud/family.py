"""Google Cloud as an API family."""

from __future__ import annotations

from itertools import takewhile
from urllib.parse import quote
from xml.sax.saxutils import escape

from ...policy.commands import CommandLine
from ...policy.network.hosts import Target
from ...policy.network.http_rules import path_interpretations
from ...policy.text import printable
from ..batches import MAX_BATCH_BYTES, multipart_requests
from ..denials import Denial, forbidden, json_denial
from ..family import ApiFamily, CommandSpelling, Setup
from ..request import ApiCall, ApiRequest
from . import recognise
from .services import is_in, service_of_host

_VERBS = {"delete", "destroy", "rb"}
_MAX_RPC_BYTES = 4 << 20
_PERMISSION_DENIED = "7"


class GcloudSpelling(CommandSpelling):
    """The spelling of `gcloud GROUP… delete`. Its groups have hyphens where the API's collections have none."""

    def covers(self, rule: CommandLine, call: ApiCall) -> int:
        groups = [word.replace("-", "") for word in takewhile(lambda word: word not in _VERBS, rule.words)]
        return self.covers_as_written(CommandLine([*groups, *rule.words[len(groups) :]], rule.options), call)

    def shows(self, rule: CommandLine) -> bool:
        has_known_options = rule.options.keys() <= {"--project"}
        return rule.words[0] in ("gcloud", "gsutil") and not _VERBS.isdisjoint(rule.words) and has_known_options


class GoogleCloud(ApiFamily):
    """The APIs under googleapis.com that belong to Google Cloud."""

    spelling = GcloudSpelling()
    has_known_hosts = True

    def inspects(self, target: Target) -> bool:
        """A host under mtls wants the client's own certificate, which cannot pass through the proxy."""
        return _is_clouds(target) and ".mtls." not in target.host

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        if service_of_host(request.target) is None:
            return setup.registered or request.is_for_service("gcloud")
        return _is_clouds(request.target)

    def body_limit(self, request: ApiRequest, setup: Setup) -> int:
        return MAX_BATCH_BYTES if _is_batch(request) else _MAX_RPC_BYTES if recognise.is_rpc_deletion(request) else 0

    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        try:
            requests = multipart_requests(request) if _is_batch(request) else [request]
        except ValueError as error:
            return ApiCall(doubt=str(error))
        if _is_batch(request) and any(map(_is_batch, requests)):
            return ApiCall(doubt="its batch holds another")
        return ApiCall(parts=tuple(call for one in requests for call in recognise.calls(one)), writes=False)

    def denial(self, request: ApiRequest, message: str) -> Denial:
        message = printable(message, 1000)
        if any(kind.partition("+")[0] == "application/grpc" for kind in request.values("content-type")):
            status = (("grpc-status", _PERMISSION_DENIED), ("grpc-message", quote(message, safe=" :/=,().")))
            return Denial(200, {"content-type": "application/grpc"}, b"", status)
        is_json = _is_batch(request) or any(map(recognise.is_json_storage, path_interpretations(request.path)))
        if service_of_host(request.target) == "storage" and not is_json:
            error = f"<Error><Code>AccessDenied</Code><Message>{escape(message)}</Message></Error>"
            body = f"<?xml version='1.0' encoding='UTF-8'?>{error}".encode()
            return forbidden({"Content-Type": "application/xml; charset=UTF-8"}, body)
        errors = [{"message": message, "domain": "global", "reason": "forbidden"}]
        return json_denial(
            {"error": {"code": 403, "message": message, "status": "PERMISSION_DENIED", "errors": errors}}
        )


FAMILY = GoogleCloud()


def _is_clouds(target: Target) -> bool:
    service = service_of_host(target)
    return service is not None and not is_in("other_services", service)


def _is_batch(request: ApiRequest) -> bool:
    """In Storage's XML API, `/batch` could also begin the path of an object."""
    paths = path_interpretations(request.path) if "POST" in recognise.methods_of(request) else ()
    may_be_object = service_of_host(request.target) == "storage"
    return any(steps[:1] == ("batch",) and (not may_be_object or steps[1:2] in ((), ("storage",))) for steps in paths)
