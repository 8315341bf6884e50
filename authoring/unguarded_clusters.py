"""Finding the clusters of the user's kubeconfig that a sandbox can reach and that the wire guard does not read."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..credentials.bindings import SecretSource
from ..credentials.kubernetes.clusters import server_target
from ..credentials.kubernetes.kubeconfig import Kubeconfig, servers_in, usual_files
from ..policy.api_families import entry_of
from ..policy.errors import SbxError
from ..policy.network.host_set import is_listed
from ..policy.network.hosts import Target
from ..store import settings
from ..store.snapshot import Snapshot


class Unguarded(NamedTuple):
    """A cluster's server, the contexts that lead to it, and the sandboxes that can reach it unread."""

    server: Target
    contexts: list[str]
    sandboxes: list[str]

    @property
    def sentence(self) -> str:
        return (
            f"the cluster {self.server} (context {', '.join(self.contexts)}) can be reached from sandbox "
            f"{', '.join(self.sandboxes)}, and its API calls are not held to the command rules"
        )

    @property
    def remedy(self) -> str:
        store = shlex.join(
            ["sbx", "secret", "set", "kubernetes", *(word for name in self.contexts for word in ("--context", name))]
        )
        return f"{store}, or sbx policy deny network {self.server}"


def find(snapshot: Snapshot, sandboxes: Sequence[str]) -> list[Unguarded]:
    """Raises if a kubeconfig cannot be read. No name is looked up."""
    files = usual_files()
    servers = dict.fromkeys(_targets([url for file in files for url in servers_in(file)]))
    exposed = {server: found for server in servers if (found := _reaching_unread(snapshot, sandboxes, server))}
    if not exposed:
        return []
    config = Kubeconfig(files)
    contexts: dict[Target, list[str]] = {}
    for name in config.names:
        # A context whose cluster is not defined leads nowhere.
        with suppress(SbxError):
            contexts.setdefault(server_target(config.context(name).cluster.text("server")), []).append(name)
    return [Unguarded(server, contexts[server], found) for server, found in exposed.items() if server in contexts]


def _targets(urls: Sequence[str]) -> Iterator[Target]:
    for url in urls:
        with suppress(SbxError):
            yield server_target(url)


def _reaching_unread(snapshot: Snapshot, sandboxes: Sequence[str], server: Target) -> list[str]:
    reaching = [name for name in sandboxes if snapshot.engine.network(snapshot.subject(name)).connect(server).allowed]
    return [name for name in reaching if not is_listed(guarded_servers(snapshot, name), server)]


def guarded_servers(snapshot: Snapshot, sandbox: str) -> tuple[str, ...]:
    in_force = settings.load().in_force(snapshot.engine.governance).with_api_hosts(SecretSource().api_hosts(sandbox))
    return in_force.api_hosts.get(entry_of("kubernetes").setting, ())
