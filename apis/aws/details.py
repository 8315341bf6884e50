"""What rules need to know of a call to AWS beyond its operation: its target, its operands, and whether it writes."""

from __future__ import annotations

from collections.abc import Sequence

from ...policy.api_targets import NOT_KNOWN
from ..command_lines import ANY_OPTION, UNSHOWN
from ..request import READ_METHODS, ApiCall, ApiRequest
from . import hosts, reads, recognise
from .catalog import AwsService, Routes
from .parameters import Parameters, read_parameters
from .spelling import command_lines, name_words
from .target import bucket_and_key, path_values, target_of


def with_details(call: ApiCall, request: ApiRequest, services: Sequence[AwsService], routes: Routes) -> ApiCall:
    operations = [name for names in call.operations for name in names]
    parameters = read_parameters(request, services)
    in_s3 = None
    if any(name.startswith("aws:s3:") for name in operations):
        in_s3 = bucket_and_key(request)
        in_path = ["/".join(filter(None, in_s3))] if in_s3 else [NOT_KNOWN, request.path.partition("?")[0]]
    else:
        in_path = _in_path(request, operations, routes)
    in_path = list(filter(None, in_path))
    target = target_of(request, parameters, in_path)
    return call._replace(
        target=target,
        writes=_writes(call, request, services, parameters),
        commands=tuple(command_lines(operations, target, _operands(parameters, in_path), in_s3)),
    )


def _in_path(request: ApiRequest, operations: Sequence[str], routes: Routes) -> list[str]:
    found = []
    for _, service, name in (operation.split(":", 2) for operation in operations):
        found += [route for route in routes.get(service, ()) if route.operation == name]
    return list(dict.fromkeys(value for route in found for value in path_values(request, route)))


def _operands(parameters: Parameters, in_path: Sequence[str]) -> dict[str, list[str]]:
    """A route does not say which parameter each part of its path is, so those parts may be any option's value."""
    operands: dict[str, list[str]] = {ANY_OPTION: list(in_path) if parameters.complete else [UNSHOWN]}
    for path, value in parameters.found:
        if len(path) == 1:
            operands.setdefault(path[0], [] if parameters.complete else [UNSHOWN]).append(value)
    return operands


def _writes(call: ApiCall, request: ApiRequest, services: Sequence[AwsService], parameters: Parameters) -> bool:
    if not services:
        return _writes_to_application(request)
    if call.dry_run or (not call.operations and recognise.is_plain_fetch(request)):
        return False
    # A form that was not read may name a second operation.
    has_unread_form = not parameters.complete and recognise.needs_body(request, services)
    if call.doubt or not call.operations or has_unread_form:
        return True
    decrypts = not parameters.complete or any(one.lower() != "false" for one in parameters.values("withdecryption"))
    names = (name for names in call.operations for name in names)
    return not all(reads.is_read(name.split(":")[1], name_words(name), decrypts=decrypts) for name in names)


def _writes_to_application(request: ApiRequest) -> bool:
    """A customer's own API, such as an OpenSearch domain, has no operations. Unsigned, it may be anybody's."""
    host = hosts.classify(request.target)
    is_for_aws = bool(recognise.signing_names(request)) or (host is not None and host.kind == "endpoint")
    return is_for_aws and not request.methods <= READ_METHODS
