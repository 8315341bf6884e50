"""The routes of a REST API, whose operations are told apart by method and path."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .request import ApiRequest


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
