"""The secrets as one sandbox has them: its own over the global ones, with shipped hosts and kits' bindings added."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ..apis.request import ApiRequest
from ..policy.api_families import entry_of
from ..policy.api_targets import Facts
from ..policy.errors import SbxError
from ..policy.network.host_set import HostSet
from ..policy.network.hosts import Target
from ..store import files
from ..store.watched import Watched
from . import index as secrets
from . import mounted, services
from .kind import CredentialKind, OriginTls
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


def by_kind(some: Sequence[Credential]) -> dict[CredentialKind, list[Credential]]:
    grouped: dict[CredentialKind, list[Credential]] = {}
    for one in some:
        grouped.setdefault(kind_of(one.secret), []).append(one)
    return grouped


def used_by(request: ApiRequest, bound: Sequence[Credential]) -> list[Credential]:
    """Those of the credentials for a request's host whose placeholders it carries."""
    return [one for one in bound if kind_of(one.secret).is_used_by(request, one)]


def identity_of(request: ApiRequest, bound: Sequence[Credential]) -> Facts:
    """What the credentials for a request's host show it to act on."""
    return tuple(fact for kind, of_kind in by_kind(bound).items() for fact in kind.identity(request, of_kind))


def origin_tls(bound: Sequence[Credential]) -> OriginTls | None:
    """How to verify a host for a request that uses none of the credentials that may go to it."""
    return next(filter(None, (kind_of(one.secret).origin_tls(one) for one in bound)), None)


class SecretSource:
    """The daemon's view of the index. It is read again only when the file changes, as every tunnel consults it."""

    def __init__(self) -> None:
        self._watched = Watched(secrets.path(), secrets.load)
        # A mount is there from the start, so a daemon without one never has to look again.
        self._mounted = (
            Watched(mounted.path(), mounted.load, reads_others=True) if files.stamp(mounted.folder()) else None
        )
        self._stored = self._described = self._index = SecretIndex()
        self._views: dict[str, list[tuple[HostSet, Credential]]] = {}
        self._api_hosts: dict[str, list[tuple[str, str]]] = {}

    def current(self) -> SecretIndex:
        stored, described = self._watched.current(), self._mounted.current() if self._mounted else self._described
        if stored is not self._stored or described is not self._described:
            self._stored, self._described, self._views, self._api_hosts = stored, described, {}, {}
            # Of two with the same name and scope the later is used, so a mounted secret replaces a stored one.
            self._index = stored._replace(secrets=(*stored.secrets, *described.secrets))
        return self._index

    def stamps(self) -> tuple[files.Stamp, ...]:
        """Values that differ once `current` may."""
        described = files.stamp(mounted.path()) if self._mounted else None
        # A description that does not load may be mended by the arrival of a value's file.
        return files.stamp(secrets.path()), described, None if self.last_mounted_problem else described

    @property
    def last_mounted_problem(self) -> SbxError | None:
        return self._mounted.problem if self._mounted else None

    def mounted_problem(self) -> SbxError | None:
        """Why the mounted secrets do not load now. Their last good description serves meanwhile."""
        if self._mounted is None:
            return None
        with suppress(SbxError):
            self._mounted.current()
        return self._mounted.problem

    def api_hosts(self, sandbox: str) -> list[tuple[str, str]]:
        """The hosts that a sandbox's secrets put under the wire guard, each after its family's setting."""
        index = self.current()
        if sandbox not in self._api_hosts:
            guarded = [(kind_of(one).guarded_as, one) for one in index.secrets_for(sandbox)]
            self._api_hosts[sandbox] = [
                (entry_of(family).setting, host) for family, one in guarded if family for host in one.hosts
            ]
        return self._api_hosts[sandbox]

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
