"""The usual kind of secret: an API key or a token that is sent in a header."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

from ..apis.request import SERVICE_FACT, ApiRequest
from ..policy.api_targets import Facts
from ..policy.errors import SbxError
from . import services
from .exec_credential import read_exec_credential
from .kind import CredentialKind, Injection, ParsedValue
from .model import Credential, Secret
from .placeholders import NEVER_SWAPPED, basic_login, header_bytes, header_text, holds_placeholder, swap


class HeaderKind(CredentialKind):
    """A secret whose value replaces its placeholder in a request's headers, including inside Basic authentication."""

    def handles(self, secret: Secret) -> bool:
        return True

    def parse(self, secret: Secret, value: str) -> ParsedValue:
        value, expires = self.token_in(value)
        if expires is not None and expires <= time.time():
            raise SbxError("the token has expired")
        if not value.isprintable():
            raise SbxError("the secret has a line break or another invisible character, so no header can carry it")
        name = value.removeprefix("export ").partition("=")[0].strip()
        if name != value and name in secret.variables:
            raise SbxError(f"the secret starts with {name}=, as a line of a .env file does", "give the value alone")
        return ParsedValue((value,), expires)

    def token_in(self, value: str) -> tuple[str, float | None]:
        """The value itself, or the token and its expiry out of what a Kubernetes exec plugin prints."""
        if (login := read_exec_credential(value)) is None:
            return value, None
        if not login.token:
            remedy = "store the context with: sbx secret set kubernetes"
            raise SbxError("the ExecCredential holds a client certificate, which no header can carry", remedy)
        return login.token, login.expires

    def identity(self, request: ApiRequest, bound: Sequence[Credential]) -> Facts:
        return tuple((SERVICE_FACT, one.secret.name) for one in bound if one.secret.type == "service")

    def sandbox_env(self, credentials: Sequence[Credential], variables: Mapping[str, str]) -> dict[str, str]:
        added = {
            name: one.secret.placeholder
            for one in credentials
            if one.secret.type == "service" and one.secret.hosts
            for name in services.get(one.secret.name).own_host_variables
        }
        return added | super().sandbox_env(credentials, variables)

    def is_used_by(self, request: ApiRequest, credential: Credential) -> bool:
        return bool(_carriers(request, credential))

    def apply(self, request: ApiRequest, values: Mapping[Credential, str]) -> Injection:
        values = {credential: self.token_in(value)[0] for credential, value in values.items()}
        masks = {value: credential.secret.placeholder for credential, value in values.items()}
        carriers = {name for credential in values for name in _carriers(request, credential)}
        headers: dict[str, list[str]] = {}
        for name, text in request.headers:
            if name not in carriers:
                continue
            replacements = {
                credential.secret.placeholder.encode(): value.encode()
                for credential, value in values.items()
                if _belongs_in(credential, name, text)
            }
            swapped = swap(header_bytes(text), replacements)
            headers.setdefault(name, []).append(header_text(swapped))
            if replacements and basic_login(swapped):
                # The base64 of the login gives the secret away too.
                masks[header_text(swapped).split()[-1]] = text.split()[-1]
        return Injection(headers, masks)


def _carriers(request: ApiRequest, credential: Credential) -> list[str]:
    """The names of the headers that the credential is to be put in."""
    return [name for name, text in request.headers if _belongs_in(credential, name, text)]


def _belongs_in(credential: Credential, name: str, text: str) -> bool:
    """Whether this header may carry the credential, and holds its placeholder."""
    if name in NEVER_SWAPPED or (credential.headers and name not in credential.headers):
        return False
    return holds_placeholder(header_bytes(text), credential.secret.placeholder)
