"""Google Cloud as an API family."""

from __future__ import annotations

from urllib.parse import quote

from ...policy.commands import CommandLine
from ...policy.network.hosts import Target
from ...policy.network.http_rules import path_interpretations
from ...policy.text import printable
from ..batches import MAX_BATCH_BYTES, multipart_requests
from ..denials import Denial, json_denial
from ..family import ApiFamily, CommandSpelling, Setup
from ..request import ApiCall, ApiRequest
from . import recognise
from .services import is_in, service_of_host

_MAX_RPC_BYTES = 4 << 20
_PERMISSION_DENIED = "7"


class GcloudSpelling(CommandSpelling):
    """The spelling of `gcloud GROUP… delete`. Its groups have hyphens where the API's collections have none."""

    def covers(self, rule: CommandLine, call: ApiCall) -> int:
        return self.covers_as_written(CommandLine([word.replace("-", "") for word in rule.words], rule.options), call)

    def shows(self, rule: CommandLine) -> bool:
        return rule.words[0] in ("gcloud", "gsutil", "bq") and rule.words[-1] in ("delete", "rb") and not rule.options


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
        if requests != [request] and any(map(_is_batch, requests)):
            return ApiCall(doubt="its batch holds another")
        return ApiCall(parts=tuple(call for one in requests for call in recognise.calls(one)), writes=False)

    def denial(self, request: ApiRequest, message: str) -> Denial:
        message = printable(message, 1000)
        if "application/grpc" in "".join(request.values("content-type")):
            status = (("grpc-status", _PERMISSION_DENIED), ("grpc-message", quote(message, safe=" :/=,().")))
            return Denial(200, {"content-type": "application/grpc"}, b"", status)
        errors = [{"message": message, "domain": "global", "reason": "forbidden"}]
        return json_denial(
            {"error": {"code": 403, "message": message, "status": "PERMISSION_DENIED", "errors": errors}}
        )


FAMILY = GoogleCloud()


def _is_clouds(target: Target) -> bool:
    service = service_of_host(target)
    return service is not None and not is_in("other_services", service)


def _is_batch(request: ApiRequest) -> bool:
    """In Storage's XML API, `/batch` could also begin the path of an object, which is not multipart."""
    is_multipart = "multipart/" in "".join(request.values("content-type")).lower()
    paths = path_interpretations(request.path) if "POST" in request.methods else ()
    return any(
        steps[:1] == ("batch",) and (is_multipart or service_of_host(request.target) != "storage") for steps in paths
    )
