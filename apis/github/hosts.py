"""Which requests are GitHub's, and where its APIs lie on a host."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from ...policy.network.hosts import Target
from ...policy.network.http_rules import path_interpretations
from ..family import Setup
from ..request import ApiRequest

# GitHub's own hosts, and those of its Enterprise Cloud with data residency.
_HOSTS = re.compile(r"(?:(api|uploads|gist|ssh|www|lfs)\.)?(github\.com|[a-z0-9-]+\.ghe\.com)")
# On an Enterprise server the APIs share the host of the pages.
_SERVER_PATH = re.compile(r"/api/(v3/(repos|repositories|orgs|user|gists)\b|uploads/repos/|graphql)", re.IGNORECASE)
_COPILOT = re.compile(r"(.+\.)?githubcopilot\.com")


class Place(NamedTuple):
    """One way to read a request's path. `steps` follow the start of the API, in lower case."""

    part: Literal["rest", "graphql", "pages"]
    steps: tuple[str, ...]


def is_own_host(target: Target) -> bool:
    return bool(_HOSTS.fullmatch(target.host))


def is_copilot(target: Target) -> bool:
    """A stored GitHub token goes there too, and Copilot's tools and agents can write to repositories with it."""
    return bool(_COPILOT.fullmatch(target.host))


def is_known_host(request: ApiRequest, setup: Setup) -> bool:
    return setup.registered or is_own_host(request.target) or request.is_for_service("github")


def is_githubs(request: ApiRequest, setup: Setup) -> bool:
    """A host that nothing names as GitHub's is known by its paths, but many servers have a `/api/graphql`."""
    if is_known_host(request, setup):
        return True
    found = _SERVER_PATH.match(request.path)
    return found is not None and (setup.confinement.names_server(request.target) or "graphql" not in found[0].lower())


def repositories_host(target: Target) -> Target:
    """The host that names the repositories which an API's host serves."""
    found = _HOSTS.fullmatch(target.host)
    return Target(found[2], target.port) if found and found[1] in ("api", "uploads", "www", "lfs") else target


def places(request: ApiRequest) -> list[Place]:
    found = _HOSTS.fullmatch(request.target.host)
    is_api_host = bool(found and found[1] in ("api", "uploads"))
    return list(dict.fromkeys(_place(steps, is_api_host) for steps in path_interpretations(request.path)))


def _place(steps: tuple[str, ...], is_api_host: bool) -> Place:
    if steps[:2] in (("api", "v3"), ("api", "uploads")):
        steps, is_api_host = steps[2:], True
    if steps == ("api", "graphql") or (is_api_host and steps == ("graphql",)):
        return Place("graphql", ())
    return Place("rest" if is_api_host else "pages", steps)
