"""What a host's name says about it: whether it is one of AWS's API endpoints, and of which service."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import takewhile
from typing import Literal, NamedTuple

from ...policy.network.hosts import Target

_DOMAIN = re.compile(r"(.+)\.(?:amazonaws\.(?:com|com\.cn|eu)|api\.aws|api\.amazonwebservices\.(?:com\.cn|eu))")
_REGION = r"[a-z]{2,4}(?:-[a-z]+){1,2}-\d+"
_QUALIFIER = re.compile(rf"{_REGION}|dualstack|fips|vpce|global|us-gov")
_S3 = re.compile(r"s3(?:express)?(?:-.+)?")
_ALIASES = {"ddb": "dynamodb", "queue": "sqs"}
# Endpoints that serve S3's operations beside those of its control services, so that only the signature can tell.
_SHARED = ("s3express-control", "s3-outposts")
# SSH, mail, MQTT and Cassandra, which some endpoints serve beside HTTPS.
_OTHER_PROTOCOLS = {22, 25, 465, 587, 2465, 2587, 8883, 9142}

# Customers' own servers. Many have a private CA, want a client certificate or do not speak HTTP.
_SERVERS = re.compile(
    rf".+\.(?:{_REGION}\.(?:eks|rds|elb|compute|docdb|docdb-elastic|neptune|redshift|redshift-serverless|airflow)"
    rf"|compute-1|cache|(?:elb|kafka|kafka-serverless|mq|efs|memorydb|credentials\.iot)\.{_REGION}"
    rf"|s3-website[.-]{_REGION})|.+-ats\.iot\.{_REGION}"
)
# Customers' own HTTP APIs. They may want a signature, but have none of a service's operations.
_APPLICATIONS = re.compile(
    rf".+\.(?:{_REGION}\.(?:es|aoss)|(?:execute-api|dkr\.ecr(?:-fips)?|appsync(?:-realtime)?-api)\.{_REGION}(?:\.vpce)?)"
)


class AwsHost(NamedTuple):
    """`labels` are those of an endpoint's name without its domain, region and the like, as in `api.ecr`."""

    kind: Literal["endpoint", "application", "server"]
    labels: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def classify(target: Target) -> AwsHost | None:
    """None for a host that is not AWS's. An unfamiliar name under its domains counts as an endpoint."""
    if ".lambda-url." in target.host and target.host.endswith(".on.aws"):
        return AwsHost("application")
    if not (found := _DOMAIN.fullmatch(target.host)):
        return None
    if target.port in _OTHER_PROTOCOLS or _SERVERS.fullmatch(found[1]):
        return AwsHost("server")
    if _APPLICATIONS.fullmatch(found[1]):
        return AwsHost("application")
    labels = found[1].split(".")
    # Only the last label that is no qualifier names the service: those before it may be a bucket's.
    while len(labels) > 1 and _QUALIFIER.fullmatch(labels[-1]):
        labels.pop()
    service = labels.pop().removesuffix("-fips").removeprefix("fips-")
    if service in _SHARED and not labels:
        return AwsHost("endpoint")
    if _S3.fullmatch(service) and service != "s3-control":
        service = "s3"
    return AwsHost("endpoint", (*labels, _ALIASES.get(service, service)))


def regions_in(target: Target) -> list[str]:
    """The region that an endpoint's name ends in, if any."""
    found = _DOMAIN.fullmatch(target.host)
    labels = takewhile(_QUALIFIER.fullmatch, reversed(found[1].split("."))) if found else ()
    return [label for label in labels if re.fullmatch(_REGION, label)]


def bucket_in_host(target: Target) -> set[bool]:
    """Whether an S3 request to this host names its bucket there, and not in the path. Both, if that cannot be told."""
    host = classify(target)
    # An access point for Lambda also takes the answers of its function, at a path that is in no bucket.
    if host and host.labels[-1:] == ("s3",) and ".s3-object-lambda." not in target.host:
        # An interface endpoint is `bucket.vpce-ID.s3…`, with that very word, and a bucket's name goes before it.
        own = 2 if ".vpce.amazonaws." in target.host else 0
        return {len(host.labels) > 1 + own}
    is_subdomain = target.host.count(".") > 1 and not target.host.rpartition(".")[2].isdigit()
    return {False, True} if is_subdomain or target.host.endswith(".localhost") else {False}
