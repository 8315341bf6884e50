"""AWS as an API family."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from ...policy.network.hosts import Target
from ..denials import Denial
from ..family import ApiFamily, Setup
from ..request import ApiCall, ApiRequest
from . import hosts, load_catalog, recognise
from .catalog import AwsService
from .denials import aws_denial
from .details import with_details
from .parameters import document_limit
from .spelling import AwsSpelling


class Aws(ApiFamily):
    """AWS's APIs.

    A service is *guarded* if a rule other than a pack's catch-all refuses one of its operations. A call to it is read
    in full, and refused if it cannot be told apart. In other services the catch-all stops only what is recognised.
    """

    spelling = AwsSpelling()
    has_known_hosts = True

    def inspects(self, target: Target) -> bool:
        host = hosts.classify(target)
        return host is not None and host.kind == "endpoint"

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        return bool(setup.registered or hosts.classify(request.target) or recognise.signing_names(request))

    def body_limit(self, request: ApiRequest, setup: Setup) -> int:
        services = _services(request)
        wants_form = recognise.needs_body if _guarded(services, setup) else recognise.has_small_form
        if wants_form(request, services):
            return recognise.MAX_FORM_BYTES
        return document_limit(request, services)

    def slow_steps(self, request: ApiRequest, setup: Setup) -> Iterable[Callable[[], object]]:
        services = _services(request)
        if not (setup.has_read_only_rule or _guarded(services, setup)):
            return ()
        # These may read one of botocore's models, which are large.
        unread = (one.name for one in services if one.is_rest and not load_catalog.has_read_routes(one.name))
        return [partial(load_catalog.routes, name) for name in unread]

    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        services = _services(request)
        if setup.registered and not services and not recognise.is_plain_fetch(request):
            # One host stands for every service here, so only a signature says which is meant.
            return ApiCall(doubt="no signature says which service it is for", service="aws")
        guarded = _guarded(services, setup)
        services = services or recognise.unlisted_services(request)
        routes = load_catalog.catch_all_routes(services)
        if guarded or setup.has_read_only_rule:
            routes = {one.name: found for one in services if one.is_rest and (found := load_catalog.routes(one.name))}
        call = recognise.recognise(request, services, load_catalog.catalog(), routes)
        call = with_details(call, request, services, routes)
        call = call._replace(service=f"aws:{(guarded or services)[0].name}" if services else "aws")
        return call._replace(doubt="") if request.complete and not guarded else call

    def denial(self, request: ApiRequest, message: str) -> Denial:
        return aws_denial(request, _services(request) or recognise.unlisted_services(request), message)


FAMILY = Aws()


def _services(request: ApiRequest) -> list[AwsService]:
    return recognise.services_of(request, load_catalog.catalog())


def _guarded(services: Iterable[AwsService], setup: Setup) -> list[AwsService]:
    return [service for service in services if setup.guards(f"aws:{service.name}")]
