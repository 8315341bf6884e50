"""A Postgres URL as a kind of credential."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from importlib import import_module
from urllib.parse import quote, urlsplit

from ...apis.request import ApiRequest
from ...policy.errors import SbxError
from ..kind import CredentialKind, Injection, ParsedValue
from ..model import Credential, Secret
from .url import PostgresUrl, parse_url

SERVICE = "postgres"
_PLACEHOLDER_START = "sbx-pg-"
# Parts the placeholder from the sandbox's own login to the proxy. No name or token holds it.
LOGIN_SEPARATOR = "~"


class PostgresKind(CredentialKind):
    """A URL whose label is its variable. The sandbox's own URL leads to the proxy's port, and the daemon logs in."""

    guarded_as = "postgres"

    def handles(self, secret: Secret) -> bool:
        return secret.is_for_service(SERVICE) and bool(secret.label)

    def load_libraries(self) -> None:
        try:
            for name in ("postgast", "scramp"):
                import_module(name)
        except ImportError:
            raise SbxError(
                "guarding Postgres needs postgast and scramp", "pip install 'sbx-policy[postgres]'"
            ) from None

    def prompts(self, secret: Secret) -> Sequence[str]:
        return ["Postgres URL"]

    def parse(self, secret: Secret, value: str) -> ParsedValue:
        url = parse_url(value)
        if url.password.startswith(_PLACEHOLDER_START):
            raise SbxError("that is a sandbox's URL, with its placeholder", "give the database's own")
        if secret.hosts and secret.hosts != (str(url.server),):
            raise SbxError("the URL now names another server than when it was stored", "set the secret again")
        return ParsedValue((url.password,))

    def sandbox_env(self, credentials: Sequence[Credential], variables: Mapping[str, str]) -> dict[str, str]:
        login, _, address = urlsplit(variables["HTTPS_PROXY"]).netloc.rpartition("@")
        urls = {}
        for secret in (one.secret for one in credentials):
            password = LOGIN_SEPARATOR.join([secret.placeholder, *filter(None, login.split(":"))])
            user, database = (quote(secret.detail(name), safe="") for name in ("user", "database"))
            query = secret.detail("query")
            urls[secret.label] = (
                f"{secret.detail('scheme')}://{user}:{password}@{address}/{database}{query and f'?{query}'}"
            )
        return urls

    def is_used_by(self, request: ApiRequest, credential: Credential) -> bool:
        return False

    def apply(self, request: ApiRequest, values: Mapping[Credential, str]) -> Injection:
        raise SbxError("a Postgres login is put into no HTTP request")


def bare_secret(variable: str) -> Secret:
    placeholder = _PLACEHOLDER_START + hashlib.sha256(variable.encode()).hexdigest()[:16]
    return Secret("service", SERVICE, placeholder=placeholder, label=variable)


def described(secret: Secret, url: PostgresUrl) -> Secret:
    """The secret with all of its URL that a sandbox may know."""
    details = {"scheme": url.scheme, "user": url.user, "database": url.database, "query": url.query}
    return secret._replace(hosts=(str(url.server),), details=tuple(pair for pair in details.items() if pair[1]))
