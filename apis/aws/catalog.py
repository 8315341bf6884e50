"""AWS's services, and the routes of those whose operations are told apart by method and path."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..request import ApiRequest


class AwsService(NamedTuple):
    """`name` is botocore's, which rules use. Several services may share a `signing_name` or an `endpoint`."""

    name: str
    signing_name: str
    endpoint: str
    protocols: tuple[str, ...]

    @property
    def is_rest(self) -> bool:
        return self.protocols[0].startswith("rest-")

    @property
    def takes_forms(self) -> bool:
        return "query" in self.protocols or "ec2" in self.protocols


class Route(NamedTuple):
    """In `segments`, `*` is any one segment and `**` is one or more. `needs` are what tell routes of one path apart:
    `?name` or `?name=value` for a query parameter, or a header's name.
    """

    operation: str
    method: str
    segments: tuple[str, ...]
    needs: frozenset[str]

    @classmethod
    def parse(cls, operation: str, text: str) -> Route:
        """Read a line such as `PUT /*/** ?uploadId x-amz-copy-source`."""
        method, path, *needs = text.split()
        return cls(operation, method, tuple(filter(None, path.lower().split("/"))), frozenset(needs))

    def covers(self, segments: Sequence[str]) -> bool:
        if "**" not in self.segments:
            return len(segments) == len(self.segments) and all(map(_fits, self.segments, segments))
        after = len(self.segments) - self.segments.index("**") - 1
        return (
            len(segments) >= len(self.segments)
            and all(map(_fits, self.segments[: -after - 1], segments))
            and all(map(_fits, self.segments[len(self.segments) - after :], segments[len(segments) - after :]))
        )

    def yields_to(self, other: Route) -> bool:
        """Whether an origin prefers the other route when both cover a request."""
        if self.segments == other.segments:
            return self.needs < other.needs
        return _literals(self) < _literals(other) and self.needs <= other.needs


class Catalog:
    """`without_dry_run` are the operations of EC2 that have no DryRun parameter."""

    def __init__(self, services: Iterable[AwsService], without_dry_run: Collection[str]) -> None:
        self.services = {service.name: service for service in services}
        self.without_dry_run = without_dry_run
        self._by_signing_name: dict[str, list[AwsService]] = {}
        self._by_endpoint: dict[str, list[AwsService]] = {}
        for service in self.services.values():
            self._by_signing_name.setdefault(service.signing_name.lower(), []).append(service)
            self._by_endpoint.setdefault(service.endpoint, []).append(service)

    def signed_as(self, signing_name: str) -> list[AwsService]:
        # Directory buckets, access points for Lambda and Outposts have names of their own and S3's operations.
        is_s3 = re.fullmatch(r"s3(express|-object-lambda|-outposts)", signing_name)
        return self._by_signing_name.get(signing_name, []) + (self._by_signing_name["s3"] if is_s3 else [])

    def at_endpoint(self, labels: Sequence[str]) -> list[AwsService]:
        """The services whose endpoint is the longest end of these labels."""
        ends = (".".join(labels[start:]) for start in range(len(labels)))
        return next((self._by_endpoint[end] for end in ends if end in self._by_endpoint), [])


Routes = Mapping[str, Sequence[Route]]


def matching_routes(routes: Sequence[Route], request: ApiRequest, segments: Sequence[str]) -> list[Route]:
    """The routes that an origin could choose for one reading of the path."""
    methods = request.methods
    if not (covering := [route for route in routes if route.method in methods and route.covers(segments)]):
        return []
    present = {name for name, _ in request.headers}
    present |= {need for name, value in request.parameters for need in (f"?{name}", f"?{name}={value}")}
    found = [route for route in covering if route.needs <= present]
    return [one for one in found if not any(one.method == other.method and one.yields_to(other) for other in found)]


def _fits(pattern: str, segment: str) -> bool:
    return pattern in ("*", segment)


def _literals(route: Route) -> set[tuple[int, str]]:
    return {(place, segment) for place, segment in enumerate(route.segments) if segment[0] != "*"}
