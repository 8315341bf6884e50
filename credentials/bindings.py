"""The secrets as one sandbox has them: its own over the global ones, with shipped hosts and kits' bindings added."""

from __future__ import annotations

from typing import NamedTuple

from ..apis.aws import hosts as aws_hosts
from ..policy.network.host_set import HostSet
from ..policy.network.hosts import Target
from ..store.watched import Watched
from . import index as secrets
from . import services
from .index import Secret, SecretIndex


class Credential(NamedTuple):
    """A secret with all that it is bound to. With no `headers`, its placeholder is swapped in any header."""

    secret: Secret
    variables: tuple[str, ...]
    hosts: tuple[str, ...]
    headers: tuple[str, ...]


def credential(secret: Secret, index: SecretIndex, sandbox: str) -> Credential:
    if secret.type == "custom":
        return Credential(secret, secret.variables, secret.hosts, secret.headers)
    service = services.get(secret.name)
    bindings = [one for one in index.bindings if (one.sandbox, one.service) == (sandbox, secret.name)]
    variables = [*secret.variables, *(one.variable for one in bindings if one.variable)]
    hosts = [*service.hosts, *secret.hosts, *(host for one in bindings for host in one.hosts)]
    headers = ["authorization", *service.headers, *(header for one in bindings for header in one.headers)]
    return Credential(secret, *(tuple(dict.fromkeys(values)) for values in (variables, hosts, headers)))


def credentials(index: SecretIndex, sandbox: str) -> list[Credential]:
    """In rising order of precedence, should two want the same variable: a sandbox's own, and custom ones, come last."""
    ordered = sorted(index.secrets_for(sandbox), key=lambda secret: (bool(secret.sandbox), secret.type == "custom"))
    return [credential(secret, index, sandbox) for secret in ordered]


class SecretSource:
    """Answers the question of every tunnel, whether a secret is bound to its host, for the price of one `stat`."""

    def __init__(self) -> None:
        self._watched = Watched(secrets.path(), secrets.load)
        self._index = SecretIndex()
        self._views: dict[str, list[tuple[HostSet, Credential]]] = {}

    def current(self) -> SecretIndex:
        if (index := self._watched.current()) is not self._index:
            self._index, self._views = index, {}
        return index

    def bound_to(self, sandbox: str, target: Target) -> list[Credential]:
        if not (index := self.current()).secrets:
            return []
        if sandbox not in self._views:
            self._views[sandbox] = [(HostSet(one.hosts), one) for one in credentials(index, sandbox)]
        return [one for hosts, one in self._views[sandbox] if target in hosts and not _is_spared(one, target)]


def _is_spared(held: Credential, target: Target) -> bool:
    """AWS's domains also hold clusters and databases, which take no signature and would break if decrypted."""
    host = aws_hosts.classify(target) if held.secret.is_aws else None
    return host is not None and host.kind == "server" and target not in HostSet(held.secret.hosts)
