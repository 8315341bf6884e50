"""Loading what is known of AWS's APIs: from config/aws.toml, which tools/aws_catalog.py makes, or from botocore."""

from __future__ import annotations

import tomllib
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from typing import Any

from ...store import files, paths
from ..routes import Route
from .catalog import AwsService, Catalog, Routes

# A browser's form upload, which no SDK sends and so no model has.
_UNMODELLED = {"s3": {"PostObject": "POST /*"}}
_ROUTES: dict[str, tuple[Route, ...] | None] = {}


@cache
def _shipped() -> dict[str, Any]:
    return tomllib.loads(files.read_text(paths.shipped("aws.toml")))


@cache
def catalog() -> Catalog:
    lines = ((name, line.split()) for name, line in _shipped()["services"].items())
    services = [AwsService(name, words[0], words[1], tuple(words[2:])) for name, words in lines]
    return Catalog(services, frozenset(_shipped()["ec2_without_dry_run"]))


def routes(service: str) -> tuple[Route, ...] | None:
    """The routes of a REST service. Those of one that no shipped rule guards come from botocore, if it is there."""
    if service not in _ROUTES:
        lines = _shipped()["routes"].get(service)
        if lines is None and (model := botocore_model(service)):
            lines = route_lines(model)
        _ROUTES[service] = None if lines is None else _parsed({**lines, **_UNMODELLED.get(service, {})})
    return _ROUTES[service]


def has_read_routes(service: str) -> bool:
    return service in _ROUTES


def catch_all_routes(services: Iterable[AwsService]) -> Routes:
    """Enough of these services' routes to tell the operations that a pack's catch-all stops. No model is read."""
    return {service.name: _catch_all_routes(service.name) for service in services if service.is_rest}


@cache
def _catch_all_routes(service: str) -> tuple[Route, ...]:
    return _parsed(_shipped()["routes"].get(service) or _shipped()["catch_all_routes"].get(service, {}))


def _parsed(lines: dict[str, str]) -> tuple[Route, ...]:
    return tuple(Route.parse(*pair) for pair in lines.items())


def botocore_model(service: str) -> dict[str, Any] | None:
    if find_spec("botocore") is None:
        return None
    from botocore.exceptions import DataNotFoundError
    from botocore.loaders import Loader

    # The default paths include ~/.aws/models, which a sandbox may be able to write to.
    loader = Loader([Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)
    try:
        return dict(loader.load_service_model(service, "service-2"))
    except DataNotFoundError:
        return None


def route_lines(model: dict[str, Any]) -> dict[str, str]:
    """Each operation's route, in the form that `Route.parse` reads."""
    heads = {name: _head(operation["http"]) for name, operation in model["operations"].items()}
    shared = Counter(heads.values())
    lines = {}
    for name, operation in model["operations"].items():
        needs = {f"?{pair}" for pair in operation["http"]["requestUri"].partition("?")[2].split("&") if pair}
        if shared[heads[name]] > 1 and "input" in operation:
            needs |= _required(model["shapes"][operation["input"]["shape"]])
        lines[name] = " ".join([heads[name], *sorted(needs)])
    return lines


def _head(http: dict[str, str]) -> str:
    segments = http["requestUri"].partition("?")[0].split("/")
    wild = ["**" if "+}" in segment else "*" if "{" in segment else segment for segment in segments]
    return f"{http['method']} /{'/'.join(filter(None, wild))}"


def _required(shape: dict[str, Any]) -> set[str]:
    members = [shape["members"][name] for name in shape.get("required", ())]
    needs = {f"?{member['locationName']}" for member in members if member.get("location") == "querystring"}
    return needs | {member["locationName"].lower() for member in members if member.get("location") == "header"}
