"""AWS keys as a kind of credential."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from ...apis.aws import hosts
from ...apis.aws.key_ids import UNNAMED_ACCOUNT_VARIABLE, encoded_account
from ...apis.request import ApiRequest
from ...policy.api_targets import NOT_KNOWN, Facts
from ...policy.errors import SbxError
from ...policy.network.host_set import HostSet
from ...policy.network.hosts import Target
from ..kind import CredentialKind, Injection, ParsedValue, SandboxFile
from ..model import Credential, Secret
from . import profiles
from .keys import PLACEHOLDER_SECRET_KEY, parse_keys
from .sigv4 import read_claim, sign

if TYPE_CHECKING:
    from ...apis.denials import Denial

# The largest body that a signature covers is Lambda's: 50 MB in base64.
MAX_BODY_BYTES = 72 << 20

# These are emptied, as the user's shell may hold a real token, or an expiry time after which SDKs would give up.
_SESSION_VARIABLES = ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_CREDENTIAL_EXPIRATION")


class AwsKind(CredentialKind):
    """AWS keys. The sandbox signs a request with placeholder keys, and the proxy signs it again with the real ones."""

    extra_placeholders = (PLACEHOLDER_SECRET_KEY,)
    large_body_remedy = "upload it through S3"

    def handles(self, secret: Secret) -> bool:
        return secret.is_for_service("aws")

    def load_libraries(self) -> None:
        try:
            import_module("botocore.credentials")
        except ImportError:
            raise SbxError("signing AWS requests needs botocore", "pip install 'sbx-policy[aws]'") from None

    def prompts(self, secret: Secret) -> Sequence[str]:
        return ["AWS access key id", "AWS secret access key"]

    def parse(self, secret: Secret, value: str) -> ParsedValue:
        keys = parse_keys(value)
        if keys.expires is not None and keys.expires <= time.time():
            raise SbxError("the AWS keys have expired", "log in again, or set the secret again")
        stored, shown = secret.detail("account"), encoded_account(keys.key_id)
        if stored and shown and stored != shown:
            remedy = "check which profile gave them, and set the secret again"
            raise SbxError(f"the AWS keys belong to the account {shown}, and not to {stored}", remedy)
        return ParsedValue((keys.key_id, keys.secret_key), keys.expires)

    def is_renewed(self, secret: Secret) -> bool:
        return bool(secret.command or secret.detail("renewed"))

    def resolve(self, secret: Secret, stored: str) -> str:
        return profiles.keys_of(stored) if secret.detail("renewed") else stored

    def sandbox_env(self, credentials: Sequence[Credential], variables: Mapping[str, str]) -> dict[str, str]:
        keys = {**super().sandbox_env(credentials, variables), "AWS_SECRET_ACCESS_KEY": PLACEHOLDER_SECRET_KEY}
        if _has_profiles(credentials):
            # Keys in the environment would win over AWS_PROFILE.
            keys = dict.fromkeys(keys, "")
        if account := next((one.secret.detail("account") for one in credentials if not one.secret.label), ""):
            keys[UNNAMED_ACCOUNT_VARIABLE] = account
        return keys | dict.fromkeys(_SESSION_VARIABLES, "")

    def sandbox_files(self, credentials: Sequence[Credential], variables: Mapping[str, str]) -> Sequence[SandboxFile]:
        return profiles.sandbox_files([one.secret for one in credentials]) if _has_profiles(credentials) else ()

    def identity(self, request: ApiRequest, bound: Sequence[Credential]) -> Facts:
        used = [one.secret for one in bound if self.is_used_by(request, one)]
        accounts = [("aws_account", secret.detail("account") or NOT_KNOWN) for secret in used]
        return (*accounts, *(("aws_profile", secret.label) for secret in used if secret.label))

    def applies_to(self, credential: Credential, target: Target) -> bool:
        """AWS's domains also hold clusters and databases, which take no signature and would break if decrypted."""
        host = hosts.classify(target)
        if host is not None and host.kind == "server":
            return target in HostSet(credential.secret.hosts)
        return True

    def is_used_by(self, request: ApiRequest, credential: Credential) -> bool:
        key_id = credential.secret.placeholder
        if authorization := ", ".join(request.values("authorization")):
            return f"Credential={key_id}/" in authorization or authorization.startswith(f"AWS {key_id}:")
        return f"X-Amz-Credential={key_id}" in request.path or f"AWSAccessKeyId={key_id}" in request.path

    def body_limit(self, request: ApiRequest) -> int:
        """A signature covers the body's hash. S3's clients state that in a header; otherwise it must be computed."""
        return 0 if read_claim(request).payload else MAX_BODY_BYTES

    def apply(self, request: ApiRequest, values: Mapping[Credential, str]) -> Injection:
        if len(values) > 1:
            raise SbxError("the request carries the keys of several profiles")
        [(credential, value)] = values.items()
        keys = parse_keys(value)
        signed = sign(request, read_claim(request), keys, hashlib.sha256(request.body).hexdigest())
        headers = {name: [] if text is None else [text] for name, text in signed.headers.items()}
        masks = dict.fromkeys((keys.key_id, keys.token), credential.secret.placeholder)
        return Injection(headers, masks, signed.path)

    def denial(self, request: ApiRequest, error: SbxError) -> Denial:
        # Only the daemon needs these, and importing them would slow the start of every `sbx run`.
        from ...apis.aws import load_catalog, recognise
        from ...apis.aws.denials import aws_denial

        message = f"sbx cannot sign this request: {error}"
        if error.remedy:
            message += f". Try: {error.remedy}"
        return aws_denial(request, recognise.services_of(request, load_catalog.catalog()), message)


def _has_profiles(credentials: Sequence[Credential]) -> bool:
    return any(one.secret.label for one in credentials)
