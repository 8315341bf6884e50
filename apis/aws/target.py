"""What a call to AWS acts on: its account, its region and, where the request shows them, its resources."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from ...policy.api_targets import NOT_KNOWN, Facts, values_of
from ..request import ApiRequest
from ..routes import Route
from . import hosts
from .arns import ACCOUNT_PARAMETERS, DATA_PARAMETERS, Owner, owner_of
from .key_ids import encoded_account, is_account
from .parameters import Parameters

_CREDENTIAL = re.compile(r"([\w.@+-]+)/\d{8}/(?:([\w-]+)/)?[\w.-]+/aws4_request", re.ASCII)
_NAMES_RESOURCE = re.compile(r".*(id|name|arn|identifier|url)s?|bucket|cluster|service|task|taskdefinition|alias")
_NAMES_NONE = ("clientid", "requestid", "sessionname", "rolesessionname", "externalid", "awsaccesskeyid")
_MAX_RESOURCES = 1000


def target_of(request: ApiRequest, parameters: Parameters, in_path: Sequence[str]) -> Facts:
    """`in_path` are the resources that the path names. One of another account or region adds that to the target."""
    named = [value for path, value in parameters.found if len(path) == 1 and _names_resource(path[0])]
    owners = list(_owners(request, parameters, in_path))
    accounts = [*_own_accounts(request), *(owner.account for owner in owners if owner.account)]
    regions = [*_own_regions(request), *(owner.region for owner in owners if owner.region)]
    resources = list(dict.fromkeys([*in_path, *filter(None, named)]))
    if not parameters.complete:
        accounts.append(NOT_KNOWN)
    if not parameters.complete or len(resources) > _MAX_RESOURCES:
        resources = [*resources[:_MAX_RESOURCES], NOT_KNOWN]
    facts = {
        "aws_account": accounts,
        "aws_profile": values_of(request.identity, "aws_profile"),
        "aws_region": regions,
        "resource": resources,
    }
    return tuple((fact, value) for fact, values in facts.items() for value in dict.fromkeys(values))


def bucket_and_key(request: ApiRequest) -> tuple[str, str] | None:
    """What a request to S3 names. None if the host leaves open whether the path begins with the bucket."""
    styles, path = hosts.bucket_in_host(request.target), unquote(request.path.partition("?")[0]).removeprefix("/")
    if len(styles) > 1 or {".", ".."} & set(path.split("/")) or path.startswith("/"):
        return None
    if styles == {False}:
        return path.partition("/")[::2]
    host = hosts.classify(request.target)
    assert host
    return ".".join(host.labels[:-1]), path


def path_values(request: ApiRequest, route: Route) -> list[str]:
    """What stands in a request's path where its route has a wildcard."""
    steps = [unquote(step) for step in request.path.partition("?")[0].split("/") if step]
    if "**" in route.segments or len(steps) != len(route.segments) or {".", ".."} & set(steps):
        fixed = set(route.segments)
        return ["/".join(step for step in steps if step.lower() not in fixed)]
    return [step for step, pattern in zip(steps, route.segments, strict=True) if pattern == "*"]


def _names_resource(parameter: str) -> bool:
    is_of_signature = parameter.startswith("x-")
    return bool(_NAMES_RESOURCE.fullmatch(parameter)) and parameter not in _NAMES_NONE and not is_of_signature


def _scopes(request: ApiRequest) -> list[tuple[str, str]]:
    """The key's id and the region of each signature."""
    presigned = [value for name, value in request.parameters if name.lower() == "x-amz-credential"]
    return [
        scope for text in (*request.values("authorization"), *presigned) for scope in _CREDENTIAL.findall(text[:4096])
    ]


def _own_accounts(request: ApiRequest) -> list[str]:
    """AWS checks the signature, so a key's id cannot claim an account that the key does not belong to."""
    stored = values_of(request.identity, "aws_account")
    return stored or [encoded_account(key_id) or NOT_KNOWN for key_id, _ in _scopes(request)] or [NOT_KNOWN]


def _own_regions(request: ApiRequest) -> list[str]:
    signed = [region for _, region in _scopes(request) if region]
    return [*signed, *hosts.regions_in(request.target)] or [NOT_KNOWN]


def _owners(request: ApiRequest, parameters: Parameters, in_path: Sequence[str]) -> Iterator[Owner]:
    yield from filter(None, map(owner_of, in_path))
    for header in ("x-amz-account-id", "x-amz-expected-bucket-owner"):
        yield from (Owner(value) for value in request.values(header) if is_account(value))
    for path, value in parameters.found:
        if path and path[-1] in ACCOUNT_PARAMETERS and is_account(value):
            yield Owner(value)
        elif DATA_PARAMETERS.isdisjoint(path) and (owner := owner_of(value)):
            yield owner
