"""The records that describe secrets. None of them holds a secret's value."""

from __future__ import annotations

from typing import Literal, NamedTuple

from . import services

# The `sandbox` of a secret that is for every sandbox.
GLOBAL = ""
DEFAULT_REFRESH_SECONDS = 55 * 60.0


class Secret(NamedTuple):
    """One entry of the index. The fields are the keys of the stored JSON."""

    type: Literal["service", "custom"]
    # A service's name, or a custom secret's variable.
    name: str
    sandbox: str = GLOBAL
    # Only what the user gave. A service's shipped hosts and headers are not repeated here.
    hosts: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    placeholder: str = ""
    command: str = ""
    # For how many seconds the command's output is used.
    refresh: float = DEFAULT_REFRESH_SECONDS
    # Names the value in its backend. Each new value gets a new id.
    id: str = ""
    storage: str = ""
    updated_at: float = 0.0
    # Tells apart several secrets of one service, as a Kubernetes context or an AWS profile does.
    label: str = ""
    # What its kind knows beside the value, such as a cluster's address. These are stored in clear.
    details: tuple[tuple[str, str], ...] = ()

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """Setting a secret replaces the one that has the same identity."""
        return self.type, self.name, self.label, self.sandbox

    @property
    def title(self) -> str:
        """What messages call the secret."""
        return f"{self.name} ({self.label})" if self.label else self.name

    def detail(self, name: str) -> str:
        return dict(self.details).get(name, "")

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.name,) if self.type == "custom" else services.get(self.name).variables

    def is_for_service(self, service: str) -> bool:
        return self.type == "service" and self.name == service


class Binding(NamedTuple):
    """A kit's permission for one sandbox to use a service's secret on further hosts, and under a further variable."""

    sandbox: str
    service: str
    hosts: tuple[str, ...]
    variable: str = ""
    headers: tuple[str, ...] = ()


class SecretIndex(NamedTuple):
    """All the secrets and bindings of this machine."""

    secrets: tuple[Secret, ...] = ()
    bindings: tuple[Binding, ...] = ()

    def secrets_for(self, sandbox: str) -> list[Secret]:
        """The global secrets and the sandbox's own, which replace global ones of the same name and label."""
        scoped = (secret for scope in (GLOBAL, sandbox) for secret in self.secrets if secret.sandbox == scope)
        return list({(secret.type, secret.name, secret.label): secret for secret in scoped}.values())


class Credential(NamedTuple):
    """A secret with all that it is bound to in one sandbox. Empty `headers` means any header."""

    secret: Secret
    variables: tuple[str, ...]
    hosts: tuple[str, ...]
    headers: tuple[str, ...]
