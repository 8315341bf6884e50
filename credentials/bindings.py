"""The secrets as one sandbox has them: its own over the global ones, with shipped hosts and kits' bindings added."""

from __future__ import annotations

from ..policy.network.host_set import HostSet
from ..policy.network.hosts import Target
from ..store.watched import Watched
from . import index as secrets
from . import services
from .model import Credential, Secret, SecretIndex
from .registry import kind_of


def credential(secret: Secret, index: SecretIndex, sandbox: str) -> Credential:
    """The secret as this sandbox has it."""
    if secret.type == "custom":
        return Credential(secret, secret.variables, secret.hosts, secret.headers)
    service = services.get(secret.name)
    bindings = [one for one in index.bindings if (one.sandbox, one.service) == (sandbox, secret.name)]
    variables = [*secret.variables, *(one.variable for one in bindings if one.variable)]
    hosts = [*service.hosts, *secret.hosts, *(host for one in bindings for host in one.hosts)]
    headers = ["authorization", *service.headers, *(header for one in bindings for header in one.headers)]
    return Credential(secret, _unique(variables), _unique(hosts), _unique(headers))


def credentials(index: SecretIndex, sandbox: str) -> list[Credential]:
    """All that a sandbox has. If two set one variable the later wins, so its own and custom ones come last."""
    ordered = sorted(index.secrets_for(sandbox), key=lambda secret: (bool(secret.sandbox), secret.type == "custom"))
    return [credential(secret, index, sandbox) for secret in ordered]


class SecretSource:
    """The daemon's view of the index. It is read again only when the file changes, as every tunnel consults it."""

    def __init__(self) -> None:
        self._watched = Watched(secrets.path(), secrets.load)
        self._index = SecretIndex()
        self._views: dict[str, list[tuple[HostSet, Credential]]] = {}

    def current(self) -> SecretIndex:
        if (index := self._watched.current()) is not self._index:
            self._index, self._views = index, {}
        return index

    def bound_to(self, sandbox: str, target: Target) -> list[Credential]:
        """The credentials that this sandbox may use on this target."""
        if not (index := self.current()).secrets:
            return []
        if sandbox not in self._views:
            self._views[sandbox] = [(HostSet(one.hosts), one) for one in credentials(index, sandbox)]
        matching = [one for hosts, one in self._views[sandbox] if target in hosts]
        return [one for one in matching if kind_of(one.secret).applies_to(one, target)]


def _unique(values: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))
