"""`sbx env`: the variables that point a shell or a container at the proxy."""

from __future__ import annotations

import shlex

import click

from ..credentials.sandbox_env import file_variables, sandbox_files, sandbox_variables, write_files
from ..policy.model import DEFAULT_SANDBOX
from ..policy.network.hosts import Target, parse_target
from ..store import ca, sandboxes
from ..store.daemon import info as daemon_info
from .options import example, json_option, sandbox_argument
from .output import note, print_json

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def reachable(listener: str) -> str:
    """A listener's address as a client on this machine writes it."""
    host, port = parse_target(listener)
    return str(Target(_ANY_ADDRESS.get(host, host), port))


@click.command(epilog=example('eval "$(sbx env build)"', "sbx env build --host host.docker.internal --json"))
@sandbox_argument
@click.option("--host", metavar="HOST", help="The name or address by which the sandbox reaches this machine.")
@click.option("--ca-bundle", metavar="PATH", help="Where the sandbox sees the CA bundle, if that is mounted elsewhere.")
@json_option
def env(sandbox: str | None, host: str | None, ca_bundle: str | None, as_json: bool) -> None:
    """Print the proxy, CA and placeholder variables of a sandbox, as shell exports."""
    registered = sandboxes.get(sandbox or DEFAULT_SANDBOX)
    if (info := daemon_info.read()) is None:
        note("the daemon is not running, so this assumes its usual address; start it with: sbx daemon start -d")
    address = reachable(info.listeners["forward"][0] if info else daemon_info.DEFAULT_LISTEN)
    if host:
        if ":" in host and not host.startswith("["):
            host = f"[{host}]"
        address = f"{host}:{parse_target(address).port}"
    variables = sandbox_variables(registered, address, ca_bundle or ca.bundle_path(), own_loopback=bool(host))
    if handed := sandbox_files(registered, variables):
        written = file_variables(handed, write_files(registered, handed))
        variables |= written
        if host:
            note(f"mount these files into the sandbox at the same paths: {', '.join(written.values())}")
    if as_json:
        print_json(variables)
    else:
        click.echo("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))
