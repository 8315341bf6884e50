"""Reading a Signature Version 4 that was made with the placeholder keys, and making it again with the real ones."""

from __future__ import annotations

import re
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from ...apis.request import ApiRequest
from ...policy.errors import SbxError
from .keys import AwsKeys

ALGORITHM = "AWS4-HMAC-SHA256"
UNSIGNED_PAYLOAD = "UNSIGNED-PAYLOAD"

_TOKEN = "X-Amz-Security-Token"
_CREDENTIAL = re.compile(r"[^/]+/\d{8}/([\w-]+)/([\w.-]+)/aws4_request", re.ASCII)
_TIMESTAMP = re.compile(r"\d{8}T\d{6}Z", re.ASCII)
_QUERY_SIGNATURE = ("X-Amz-Credential", "X-Amz-SignedHeaders", "X-Amz-Signature", _TOKEN)


class Claim(NamedTuple):
    """What the client's signature says. `payload` is empty when it stands for the hash of the body."""

    presigned: bool
    region: str
    service: str
    timestamp: str
    headers: tuple[str, ...]
    payload: str


class Signed(NamedTuple):
    """The path to send, and the headers to set or, if None, to take out."""

    path: str
    headers: dict[str, str | None]


def read_claim(request: ApiRequest) -> Claim:
    """Raises an `SbxError` that says why, for a signature that cannot be made again."""
    authorization, parameters = request.values("authorization"), dict(request.parameters)
    if authorization:
        algorithm, _, rest = authorization[0].strip().partition(" ")
        fields = dict(re.findall(r"(\w+)=([^,\s]*)", rest))
        timestamp = _header_time(request)
    else:
        fields = {name.removeprefix("X-Amz-"): value for name, value in parameters.items()}
        algorithm, timestamp = fields.get("Algorithm", ""), fields.get("Date", "")
    if algorithm != ALGORITHM:
        raise SbxError("only Signature Version 4 can be made again, not 2 or 4A", "set signature_version to s3v4")
    scope = _CREDENTIAL.fullmatch(fields.get("Credential", ""))
    if not scope or not _TIMESTAMP.fullmatch(timestamp) or len(authorization) > 1:
        raise SbxError("the signature is malformed")
    region, service = scope.groups()
    payload = next(iter(request.values("x-amz-content-sha256")), "")
    if not authorization and not payload:
        payload = parameters.get("X-Amz-Content-Sha256", UNSIGNED_PAYLOAD if _is_s3(service) else "")
    if payload.startswith("STREAMING-AWS4"):
        remedy = "turn off chunked encoding or payload signing in the client"
        raise SbxError("each chunk of this body is signed, and chunks cannot be signed again", remedy)
    return Claim(
        not authorization, region, service, timestamp, tuple(fields.get("SignedHeaders", "").split(";")), payload
    )


def sign(request: ApiRequest, claim: Claim, keys: AwsKeys, body_hash: str) -> Signed:
    """`request` must have a `host` header. The client's time is kept, so that its correction for clock skew works."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    signer = SigV4Auth(Credentials(keys.key_id, keys.secret_key), claim.service, claim.region)
    # The signer's own steps are used one by one, as `add_auth` would choose the time, headers and payload itself.
    draft = AWSRequest(request.method)
    draft.context["timestamp"] = claim.timestamp
    # Whatever the client chose, the host and the headers that name an operation are signed.
    for name, value in request.headers:
        if (name in claim.headers or name == "host" or name.startswith("x-amz-")) and name != _TOKEN.lower():
            draft.headers[name] = value
    if keys.token and not claim.presigned:
        draft.headers[_TOKEN] = keys.token
    headers = signer.headers_to_sign(draft)
    header_names = signer.signed_headers(headers)

    path, _, query = request.path.partition("?")
    if claim.presigned:
        kept = [pair for pair in query.split("&") if unquote(pair.partition("=")[0]) not in _QUERY_SIGNATURE]
        ours = {"X-Amz-Credential": signer.scope(draft), "X-Amz-SignedHeaders": header_names, _TOKEN: keys.token}
        query = "&".join(kept + [f"{name}={quote(value, safe='')}" for name, value in ours.items() if value])
    canonical = [
        request.method.upper(),
        _canonical_path(path, claim.service),
        _canonical_query(query),
        signer.canonical_headers(headers) + "\n",
        header_names,
        claim.payload or body_hash,
    ]
    signature = signer.signature(signer.string_to_sign(draft, "\n".join(canonical)), draft)
    if claim.presigned:
        return Signed(f"{path}?{query}&X-Amz-Signature={signature}", {_TOKEN: None})
    fields = f"Credential={signer.scope(draft)}, SignedHeaders={header_names}, Signature={signature}"
    return Signed(request.path, {"Authorization": f"{ALGORITHM} {fields}", _TOKEN: keys.token or None})


def _canonical_path(path: str, service: str) -> str:
    from botocore.utils import normalize_url_path

    return path if _is_s3(service) else quote(normalize_url_path(path), safe="/~")


def _canonical_query(query: str) -> str:
    """As AWS reads it, however the client escaped it. Latin-1 carries each byte through unchanged."""
    pairs = parse_qsl(query, keep_blank_values=True, encoding="latin-1")
    escaped = sorted(tuple(quote(text, safe="", encoding="latin-1") for text in pair) for pair in pairs)
    return "&".join(map("=".join, escaped))


def _is_s3(service: str) -> bool:
    return service in ("s3", "s3express", "s3-object-lambda", "s3-outposts")


def _header_time(request: ApiRequest) -> str:
    if stamps := request.values("x-amz-date"):
        return stamps[0]
    try:
        return parsedate_to_datetime(request.values("date")[0]).strftime("%Y%m%dT%H%M%SZ")
    except (IndexError, ValueError):
        return ""
