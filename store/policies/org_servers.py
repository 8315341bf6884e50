"""Reading the servers that an organisation's policy names: `[api_hosts]` and `[kube_contexts]`."""

from __future__ import annotations

from collections.abc import Sequence

from ...policy.api_families import API_FAMILIES, entry_of
from ...policy.model import Policy, ServerName
from ..settings import host_pattern
from ..toml_reader import Table


def with_servers(policy: Policy, table: Table, keys: Sequence[str]) -> Policy:
    """`keys` are those of the two tables that the file has. A server that is given a name is guarded too."""
    if policy.source != "org":
        remedy = "on one machine, use: " + " or ".join(f"sbx settings set {one.setting}" for one in API_FAMILIES)
        raise table.error(keys[0], f'"{keys[0]}" counts only in a policy that an organisation publishes', remedy)
    if policy.scope != "all":
        remedy = 'move it to a policy with applies_to = "all"'
        raise table.error(keys[0], f'"{keys[0]}" holds for every sandbox, and this policy does not', remedy)
    hosts = _api_hosts(table.table("api_hosts")) if "api_hosts" in keys else []
    names = _context_names(table.table("kube_contexts")) if "kube_contexts" in keys else []
    hosts += [(entry_of("kubernetes").setting, one.host) for one in names]
    return policy._replace(api_hosts=tuple(hosts), server_names=tuple(names))


def _api_hosts(table: Table) -> list[tuple[str, str]]:
    table.only(*(one.name for one in API_FAMILIES))
    return [(one.setting, str(host)) for one in API_FAMILIES for host in table.each(one.name, host_pattern, ())]


def _context_names(table: Table) -> list[ServerName]:
    return [
        ServerName("kube_context", name, str(host)) for name in table.values for host in table.each(name, host_pattern)
    ]
