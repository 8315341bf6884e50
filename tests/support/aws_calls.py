"""The requests that botocore makes for any operation, caught before they are sent."""

import datetime
from urllib.parse import urlsplit

import botocore.session
from botocore.config import Config
from botocore.serialize import create_serializer

from sbx.apis.request import ApiRequest
from sbx.policy.network.hosts import Target

_SCALARS = {
    "integer": 1,
    "long": 1,
    "float": 1.0,
    "double": 1.0,
    "boolean": True,
    "blob": b"x",
    "timestamp": datetime.datetime(2030, 1, 1, tzinfo=datetime.UTC),
}
# Kinesis chooses its endpoint by the resource that a call names.
_ARN = "arn:aws:kinesis:us-east-1:123456789012:{}/sample"
_ARNS = {f"{kind}ARN": _ARN.format(kind.lower()) for kind in ("Stream", "Queue", "Channel")}
_ARNS |= dict.fromkeys(("ResourceARN", "ConsumerARN"), _ARN.format("stream"))


class _Caught(BaseException):
    """Not an Exception, which botocore would take for a reason to try again."""


def new_session():
    """A session that reads none of this machine's AWS files."""
    nowhere = dict.fromkeys(("profile", "ca_bundle", "data_path"), (None, None, None, None))
    nowhere |= dict.fromkeys(("config_file", "credentials_file"), (None, None, "/dev/null", None))
    return botocore.session.Session(nowhere)


def make_client(session, service, key_id, secret_key, token=None, *, endpoint=None, verify=None, **config):
    """With its keys, region and defaults given, a client looks nothing up."""
    fixed = {"defaults_mode": "legacy", "parameter_validation": False, "ignore_configured_endpoint_urls": True}
    return session.create_client(
        service,
        "us-east-1",
        endpoint_url=endpoint,
        verify=verify,
        aws_access_key_id=key_id,
        aws_secret_access_key=secret_key,
        aws_session_token=token,
        config=Config(**fixed, **config),
    )


def offline_client(session, service, protocol=None, **options):
    """A client that can send nothing. `protocol` is one of the service's, in place of the one that botocore prefers."""

    def catch(request, **_):
        raise _Caught(request)

    client = make_client(session, service, "AKIDEXAMPLE", "secret", **options)
    client.meta.events.register("before-send", catch)
    if protocol:
        client._serializer = create_serializer(protocol, include_validation=False)
    return client


def sample(shape, depth=0):
    """The least value of a shape."""
    if shape is None or depth > 6:
        return {}
    if shape.type_name == "structure":
        members = (name for name in shape.required_members if not shape.members[name].serialization.get("eventstream"))
        return {name: _ARNS.get(name) or sample(shape.members[name], depth + 1) for name in members}
    if shape.type_name == "list":
        return [sample(shape.member, depth + 1)]
    if shape.type_name == "map":
        return {"key": sample(shape.value, depth + 1)}
    return _SCALARS.get(shape.type_name) or next(iter(shape.enum), "sample")


def invoke(client, operation, **given):
    parameters = sample(client.meta.service_model.operation_model(operation).input_shape)
    return client._make_api_call(operation, parameters | given)


def request_for(client, operation, **given):
    """What an offline client would send."""
    try:
        invoke(client, operation, **given)
    except _Caught as caught:
        (request,) = caught.args
        body = request.body.read() if hasattr(request.body, "read") else request.body or b""
        headers = {name: value if isinstance(value, str) else value.decode() for name, value in request.headers.items()}
        return request_to(request.url, request.method, body, **headers)
    raise AssertionError(f"{operation} made no request")


def request_to(url, method="GET", body=b"", **headers):
    parts = urlsplit(url)
    return ApiRequest(
        Target(parts.hostname, parts.port or 443),
        method,
        (parts.path or "/") + (f"?{parts.query}" if parts.query else ""),
        tuple((name.lower().replace("_", "-"), value) for name, value in headers.items()),
        body.encode() if isinstance(body, str) else bytes(body),
    )
