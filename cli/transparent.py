"""`sbx transparent rules`, `apply` and `remove`."""

from __future__ import annotations

import fnmatch
import socket
import sys
from collections.abc import Callable
from typing import Any

import click

from ..policy.errors import SbxError
from ..policy.network.hosts import parse_target
from ..proxy.transparent import iptables
from ..proxy.transparent.iptables import Ports, Selector
from ..store.daemon import info as daemon_info
from .options import example
from .output import note, say

_PORT = click.IntRange(1, 65535)
_OPTIONS = (
    click.option("--interface", metavar="IF", help="Take all that arrives on this interface."),
    click.option("--source", metavar="CIDR", help="Take all that arrives from these addresses."),
    click.option("--uid", metavar="UID", help="Take all that this user sends from this machine."),
    click.option("--to", type=_PORT, metavar="PORT", help="The port of the daemon's --transparent listener."),
    click.option("--dns-to", type=_PORT, metavar="PORT", help="The port of the daemon's --dns listener."),
    click.option(
        "--proxy-port",
        type=_PORT,
        metavar="PORT",
        help="The forward proxy's port, which stays reachable.  [default: the running daemon's, or 3128]",
    ),
)


def _options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def _selector(options: dict[str, Any]) -> Selector:
    readers = {"interface": Selector.interface, "source": Selector.source, "uid": Selector.uid}
    given = [kind for kind in readers if options[kind] is not None]
    if len(given) != 1:
        raise click.UsageError("give exactly one of --interface, --source and --uid")
    return readers[given[0]](options[given[0]])


def _ports(options: dict[str, Any]) -> Ports:
    if options["to"] is None:
        raise click.UsageError("Missing option '--to'.")
    info = daemon_info.read()
    forward = parse_target(info.listeners["forward"][0] if info else daemon_info.DEFAULT_LISTEN).port
    return Ports(options["to"], options["proxy_port"] or forward, options["dns_to"])


def _require_linux() -> None:
    if sys.platform != "linux":
        raise SbxError("transparent mode works on Linux only", 'use the forward proxy: eval "$(sbx env)"')


def _mention_gaps(selector: Selector, ports: Ports) -> None:
    if len(selector.families) == 1:
        note(f"these rules cover IPv{selector.families[0]} only; --interface covers both versions")
    if ports.dns is None:
        note("without --dns-to, name lookups over UDP are rejected")


@click.command(epilog=example("sbx transparent rules --interface br-agents --to 3129 --dns-to 3153"))
@_options
def rules(**options: Any) -> None:
    """Print the iptables and ip6tables commands that `apply` stands for. Nothing is changed."""
    selector, ports = _selector(options), _ports(options)
    click.echo("\n".join(iptables.commands(selector, ports)))
    _mention_gaps(selector, ports)


@click.command(epilog=example("sudo sbx transparent apply --interface br-agents --to 3129 --dns-to 3153"))
@_options
def apply(**options: Any) -> None:
    """Send a sandbox's TCP and DNS to the daemon, and reject the rest. Applying again replaces the rules."""
    selector, ports = _selector(options), _ports(options)
    _require_linux()
    listening = iptables.listening_users(ports.transparent)
    if selector.kind == "uid" and int(selector.value) in listening:
        raise SbxError("the daemon runs as that user, and would be sent its own traffic", "give the agent another user")
    iptables.apply(selector, ports)
    say(f"Applied the rules for {selector}, in the chains {selector.chain}")
    _mention_gaps(selector, ports)
    names = [name for _, name in socket.if_nameindex()]
    if selector.kind == "interface" and not fnmatch.filter(names, selector.value.replace("+", "*")):
        note(f"there is no interface {selector.value}, so the rules take nothing until there is", "warning")
    if not listening:
        note(f"nothing listens on port {ports.transparent}, so connections are refused until the daemon does")


@click.command(epilog=example("sudo sbx transparent remove --interface br-agents"))
@_options
def remove(**options: Any) -> None:
    """Take away what `apply` added for this interface, source or user. The ports may be left out."""
    selector = _selector(options)
    _require_linux()
    say(f"Removed the rules for {selector}" if iptables.remove(selector) else f"There were no rules for {selector}")
