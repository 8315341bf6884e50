"""Recognising a call to Azure. Its operation is `Delete`, `Write` or `Read`."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal

from ...policy.commands import CommandLine, fits
from ...policy.network.hosts import Target
from ...policy.network.http_rules import path_interpretations
from ..request import READ_METHODS, ApiCall, ApiRequest

Plane = Literal["manager", "vault", "storage", "graph"]

_HOSTS: dict[Plane, re.Pattern[str]] = {
    "manager": re.compile(r"(.+\.)?management\.(azure\.com|usgovcloudapi\.net|chinacloudapi\.cn)"),
    "vault": re.compile(r".+\.(vault|managedhsm)\.(azure\.net|usgovcloudapi\.net|azure\.cn)"),
    "storage": re.compile(
        r".+\.(blob|dfs|file|queue|table)\.core\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)"
    ),
    "graph": re.compile(r"graph\.microsoft\.(com|us)"),
}
_QUEUES = re.compile(r"[^.]+\.(privatelink\.)?queue\.core\..+")
# The actions of Resource Manager that az spells delete, delete-* or purge.
_DELETING = "delete*|purge|batchdelete*|*bulkdelete*|forcedelete|*executedelete"
# The actions that only read. Those that begin with `list` mostly hand out keys, and are not among them.
_READING = "whatif|validate|checknameavailability|checkresourcename|query|queryresults|forecast"
# What `az ad … delete` removes. Graph also serves mail and files. An object is named as `users/ID` or `users(ID)`.
_GRAPH_OBJECT = (
    r"(?:[^/]+/){1,2}(?:applications|serviceprincipals|users|groups|directoryobjects|oauth2permissiongrants"
    r"|directory/deleteditems)(?:/[^/]+|\([^/]*\))"
)
_GRAPH_DELETIONS = {
    "DELETE": re.compile(rf"{_GRAPH_OBJECT}(?:/microsoft\.graph\.\w+|/federatedidentitycredentials.+)?"),
    "POST": re.compile(rf"{_GRAPH_OBJECT}/(?:microsoft\.graph\.)?remove(?:password|key)"),
}
# The groups of az that delete a resource of each type.
_COMMANDS = {
    "resourcegroups": "group",
    "microsoft.compute/virtualmachines": "vm",
    "microsoft.compute/virtualmachinescalesets": "vmss",
    "microsoft.compute/disks": "disk",
    "microsoft.containerregistry/registries": "acr",
    "microsoft.containerservice/managedclusters": "aks",
    "microsoft.documentdb/databaseaccounts": "cosmosdb",
    "microsoft.keyvault/vaults": "keyvault",
    "microsoft.network/virtualnetworks": "network vnet",
    "microsoft.sql/servers": "sql server",
    "microsoft.sql/servers/databases": "sql db",
    "microsoft.storage/storageaccounts": "storage account",
    "microsoft.web/sites": "webapp",
}
SHOWN_COMMANDS = [(*group.split(), "delete") for group in _COMMANDS.values()]


@lru_cache(maxsize=1024)
def plane_of(target: Target) -> Plane | None:
    return next((plane for plane, pattern in _HOSTS.items() if pattern.fullmatch(target.host)), None)


def call_of(request: ApiRequest) -> ApiCall:
    """A host that is not Azure's own is taken for Resource Manager. Of the ways to read a path, the worst counts."""
    plane, paths = plane_of(request.target) or "manager", path_interpretations(request.path)
    found = {_operation(plane, request.methods, steps) for steps in paths}
    # A queue's consumer deletes each message that it has dealt with, which the shell spares too.
    if "Delete" in found and _QUEUES.fullmatch(request.target.host) and all(map(_is_message, paths)):
        found = {"Write"}
    operation = next(name for name in ("Delete", "Write", "Read") if name in found)
    facts = {"subscription": _after("subscriptions", paths[0]), "group": _after("resourcegroups", paths[0])}
    resource = request.bare_path if plane == "manager" else f"{request.target.host}{request.bare_path}"
    target = (
        *(pair for pair in facts.items() if pair[1]),
        ("method", ",".join(sorted(request.methods))),
        ("resource", resource),
    )
    is_plain_deletion = operation == "Delete" and plane == "manager" and len(paths) == 1 and "DELETE" in request.methods
    commands = _commands(paths[0]) if is_plain_deletion else (CommandLine(("az",)),) * (operation == "Delete")
    return ApiCall(((f"azure:{operation}",),), target=target, writes=operation != "Read", commands=commands)


def _operation(plane: Plane, methods: set[str], steps: tuple[str, ...]) -> str:
    last = "".join(steps[-1:])
    if plane == "graph":
        if any(method in methods and paths.fullmatch("/".join(steps)) for method, paths in _GRAPH_DELETIONS.items()):
            return "Delete"
    elif "DELETE" in methods:
        return "Delete"
    if plane == "manager" and "POST" in methods:
        if fits(_DELETING, last):
            return "Delete"
        is_search = steps == ("providers", "microsoft.resourcegraph", "resources")
        return "Read" if methods == {"POST"} and (is_search or fits(_READING, last)) else "Write"
    gives_secret = plane == "vault" and steps[:1] == ("secrets",) and len(steps) > 1 and steps[2:] != ("versions",)
    return "Read" if methods <= READ_METHODS and not gives_secret else "Write"


def _is_message(steps: tuple[str, ...]) -> bool:
    return len(steps) == 3 and steps[1] == "messages"


def _after(name: str, steps: tuple[str, ...]) -> str:
    return steps[steps.index(name) + 1] if name in steps[:-1] else ""


def _commands(steps: tuple[str, ...]) -> tuple[CommandLine, ...]:
    if "providers" in steps[:-1]:
        start = len(steps) - steps[::-1].index("providers")
        kind = "/".join([*steps[start : start + 1], *steps[start + 1 :: 2]])
    else:
        kind = "".join(steps[-2:-1])
    if kind not in _COMMANDS or len(steps) % 2:
        return (CommandLine(("az",)),)
    options = {"--name": [steps[-1]], "--resource-group": [_after("resourcegroups", steps)]}
    options["--subscription"] = [_after("subscriptions", steps)]
    return (CommandLine(("az", *_COMMANDS[kind].split(), "delete"), options),)
