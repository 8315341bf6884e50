"""AWS keys, read from any of the forms in which AWS's tools print them."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from ...policy.errors import SbxError
from ..exec_credential import unix_time

PLACEHOLDER_SECRET_KEY = "sbx/proxy/managed/secret/key/00000000000"

_ASSIGNMENT = re.compile(r"""^\s*(?:export\s+|set\s+|\$env:)?(\w+)\s*=\s*["']?([^\s"']+)""", re.IGNORECASE | re.M)
_KEY_ID = re.compile(r"[\w.@+-]+", re.ASCII)
# The first line of the file that the console offers with a new key.
_CSV_HEADING = "Access key ID,Secret access key"
_REMEDY = "pipe in `aws configure export-credentials`, AWS_… assignments, or KEY_ID:SECRET_KEY[:SESSION_TOKEN]"


class AwsKeys(NamedTuple):
    """An access key, with its session token and its expiry (a Unix time) if it is temporary."""

    key_id: str
    secret_key: str
    token: str = ""
    expires: float | None = None

    def __repr__(self) -> str:
        return "AwsKeys(…)"


def parse_keys(text: str) -> AwsKeys:
    named = _named_values(text)
    key_id, secret_key, token = (named.get(name, "") for name in ("accesskeyid", "secretaccesskey", "sessiontoken"))
    if not (_KEY_ID.fullmatch(key_id) and secret_key and (secret_key + token).isprintable()):
        raise SbxError("the secret does not hold an AWS access key id and a secret access key", _REMEDY)
    expires = unix_time(named.get("expiration") or named.get("credentialexpiration"), "the AWS keys")
    return AwsKeys(key_id, secret_key, token, expires)


def _named_values(text: str) -> dict[str, str]:
    """Names are brought to one form, so that `AccessKeyId` and `AWS_ACCESS_KEY_ID` are both `accesskeyid`."""
    if text.startswith("{"):
        try:
            document = json.loads(text)
            pairs = list((document.get("Credentials") or document.get("AccessKey") or document).items())
        except (ValueError, AttributeError, RecursionError):
            raise SbxError("the secret starts like JSON but is not a JSON object of keys", _REMEDY) from None
    elif not (pairs := _ASSIGNMENT.findall(text)):
        parts = re.split(r"\s*[:,]\s*|\s+", text.removeprefix(_CSV_HEADING).strip())
        pairs = list(zip(("accesskeyid", "secretaccesskey", "sessiontoken"), parts, strict=False))
        if len(parts) > len(pairs):
            pairs = []
    named = [(name.lower().replace("_", "").removeprefix("aws"), value) for name, value in pairs]
    if sum(name == "accesskeyid" for name, _ in named) > 1:
        raise SbxError("the secret holds the keys of several profiles", "aws configure export-credentials --profile P")
    return {name: value for name, value in named if isinstance(value, str)}
