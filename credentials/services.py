"""The services whose variables, hosts and headers are shipped."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from ..store import files, paths
from ..store.toml_reader import read_toml


class Service(NamedTuple):
    """A service that `sbx secret set` knows by name. config/services.toml explains the fields."""

    name: str
    placeholder: str
    variables: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    git_hosts: tuple[str, ...] = ()
    git_user: str = ""
    warning: str = ""
    own_host_variables: tuple[str, ...] = ()
    command: str = ""


@cache
def shipped() -> dict[str, Service]:
    path = paths.shipped("services.toml")
    return {
        table.text("name"): Service(
            table.text("name"),
            table.text("placeholder"),
            table.texts("variables"),
            table.texts("hosts"),
            table.texts("headers", ()),
            table.texts("git_hosts", ()),
            table.text("git_user", ""),
            table.text("warning", ""),
            table.texts("own_host_variables", ()),
            table.text("command", ""),
        )
        for table in read_toml(files.read_text(path), path).tables("service")
    }


def get(name: str) -> Service:
    """A shipped service, or one that only a kit knows, which has no hosts or variables of its own."""
    return shipped().get(name) or Service(name, f"sbx-proxy-managed-{name}-key")
