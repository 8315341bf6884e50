"""Choosing stored secrets by what a user typed, to list them or to remove them."""

from __future__ import annotations

from typing import NamedTuple

from . import services
from .bindings import credential
from .model import Credential, Secret, SecretIndex


class Selector(NamedTuple):
    """The conditions of `sbx secret rm`. A secret must meet each one that is not None."""

    # A sandbox's name, or `GLOBAL`.
    scope: str | None = None
    # A service, or a custom secret's variable.
    name: str | None = None
    variable: str | None = None
    # A host pattern in normal form.
    host: str | None = None
    placeholder: str | None = None
    label: str | None = None

    def matches(self, secret: Secret) -> bool:
        is_custom = secret.type == "custom"
        if self.scope is not None and secret.sandbox != self.scope:
            return False
        if self.name and secret.name != (self.name if is_custom else self.name.lower()):
            return False
        # A Postgres URL has its variable for a label.
        if self.variable and self.variable != (secret.name if is_custom else secret.label):
            return False
        if self.host and not (is_custom and self.host in secret.hosts):
            return False
        if self.label is not None and secret.label != self.label:
            return False
        return not self.placeholder or secret.placeholder == self.placeholder


def secret_name(index: SecretIndex, typed: str, scope: str) -> str:
    """The secret that a word means. A service's variable means the service, unless a custom secret has that name."""
    if any(secret.name == typed and secret.sandbox == scope for secret in index.secrets):
        return typed
    return next((service.name for service in services.shipped().values() if typed in service.variables), typed)


def listing(index: SecretIndex, scope: str | None, service: str | None) -> list[Credential]:
    """The secrets that a scope gets, or all if it is None. They are sorted by scope, with services first."""
    secrets = list(index.secrets) if scope is None else index.secrets_for(scope)
    if service is not None:
        secrets = [secret for secret in secrets if secret.is_for_service(service.strip().lower())]
    secrets.sort(key=lambda secret: (secret.sandbox, secret.type != "service", secret.name, secret.label))
    return [credential(secret, index, scope or secret.sandbox) for secret in secrets]
