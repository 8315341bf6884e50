"""AWS's services, and the routes of those whose operations are told apart by method and path."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..routes import Route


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
