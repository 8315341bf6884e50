"""Starting the daemon for a user who gave no options: as it ran before a crash, or else as the shell is set up."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..policy.errors import SbxError
from ..policy.network.hosts import LOCALHOST, Target, as_address, parse_target
from ..policy.network.patterns import parse_pattern
from ..policy.text import printable
from ..store.daemon import control_client, last_start, spawn
from ..store.daemon import info as daemon_info
from ..store.daemon.info import DaemonInfo
from ..store.daemon.last_start import PROXY_VARIABLE, Start
from ..store.daemon.own_listeners import OwnListeners

# In the order in which curl prefers them for HTTPS, and then those for HTTP.
_PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "http_proxy", "HTTP_PROXY")

Tell = Callable[[str], object]


class ShellProxy(NamedTuple):
    """A proxy other than the daemon that the shell names in `variable`. Its URL may hold a password."""

    variable: str
    url: str

    @property
    def start_command(self) -> str:
        """The command that starts the daemon behind this proxy, which may itself have the daemon's usual port."""
        takes_usual_port = self.url.rstrip("/").endswith(("127.0.0.1:3128", "localhost:3128"))
        listen = " --listen 127.0.0.1:3129" if takes_usual_port else ""
        return f'{PROXY_VARIABLE}="${self.variable}" sbx daemon start -d{listen}'


def ensure_running(note: Tell, warn: Tell) -> None:
    """Start the daemon for `sbx run` unless it runs, and say how."""
    control_client.refuse_if_suspended()
    if daemon_info.read() or restart_after_crash(note):
        return
    # A sandbox has listeners of its own, so it does not matter if another program holds the usual port.
    listen = () if _is_free(parse_target(daemon_info.DEFAULT_LISTEN)) else ("--listen=127.0.0.1:0",)
    upstream = _through_shell_proxy(note, warn)
    info = spawn.start([*listen, *upstream.arguments], upstream.variables)
    note(f"started the daemon on {info.listeners['forward'][0]}; stop it with: sbx daemon stop")


def restart_after_crash(note: Tell) -> DaemonInfo | None:
    """If the last daemon was killed, start one with its options."""
    if daemon_info.is_running() or (start := last_start.load()) is None:
        return None
    try:
        info = spawn.start(start.arguments, start.variables)
    except SbxError as error:
        raise SbxError(
            f"the daemon was killed, and does not start again with the options that it had: {error}",
            "sbx daemon start -d with the options that you want, or sbx daemon stop to forget them",
        ) from None
    note(f"the daemon was killed, so it was started again as before, on {info.listeners['forward'][0]}")
    return info


def shell_proxy() -> ShellProxy | None:
    """The company's proxy, if the shell names one. Variables that `sbx env` left behind do not count."""
    variable = next((name for name in _PROXY_VARIABLES if os.environ.get(name, "").strip()), None)
    if variable is None or "SANDBOX_NAME" in os.environ or "*" in _no_proxy_entries():
        return None
    url = os.environ[variable].strip()
    return None if _may_be_the_daemon(url) else ShellProxy(variable, url)


def unused_shell_proxy() -> ShellProxy | None:
    """The shell's proxy, if the daemon that runs has no upstream proxy, or `sbx daemon start` would have none."""
    start = last_start.load()
    if start is None and daemon_info.is_running():
        # A daemon from before an upgrade has not said what its options are.
        return None
    variables = start.variables if start else os.environ
    return None if variables.get(PROXY_VARIABLE) else shell_proxy()


def _through_shell_proxy(note: Tell, warn: Tell) -> Start:
    from ..egress.dialer import UpstreamProxy

    if (proxy := unused_shell_proxy()) is None:
        return Start((), {})
    try:
        target = UpstreamProxy(proxy.url).target
    except SbxError:
        warn(
            f"{proxy.variable} is not used, as it is not http://[USER:PASSWORD@]HOST:PORT; to go through a proxy: "
            "sbx daemon stop && sbx daemon start -d --upstream-proxy URL"
        )
        return Start((), {})
    note(f"the daemon goes through {target}, which {proxy.variable} names; --upstream-proxy chooses another")
    return Start(tuple(f"--upstream-bypass={host}" for host in _bypassed(warn)), {PROXY_VARIABLE: proxy.url})


def _no_proxy_entries() -> list[str]:
    return re.findall(r"[^\s,;]+", os.environ.get("no_proxy") or os.environ.get("NO_PROXY", ""))


def _bypassed(warn: Tell) -> Iterator[str]:
    """`NO_PROXY` as host patterns. There, a name also stands for all below it, and IPv6 has no brackets."""
    for entry in _no_proxy_entries():
        host = entry.removeprefix("*.").removeprefix(".")
        if host.count(":") > 1 and not re.search(r"[\[/]", host):
            host = f"[{host}]"
        try:
            pattern = parse_pattern(host)
            yield str(parse_pattern(f"**.{pattern}") if pattern.kind == "name" else pattern)
        except SbxError:
            warn(f'"{printable(entry, 80)}" in NO_PROXY is not a host or a range, so it is left out')


def _may_be_the_daemon(url: str) -> bool:
    """Whether a proxy's URL leads to the daemon, or to a port of this machine that a stopped one may have left."""
    with suppress(SbxError):
        host, port = parse_target(url if "://" in url else f"http://{url}")
        if address := as_address("127.0.0.1" if host == LOCALHOST else host):
            info = daemon_info.read()
            if info and OwnListeners(info.listeners["forward"]).include(address, port):
                return True
            addresses = ("127.0.0.1", "::1") if host == LOCALHOST and socket.has_dualstack_ipv6() else (str(address),)
            return all(_is_free(Target(one, port)) for one in addresses)
    return False


def _is_free(address: Target) -> bool:
    """Whether the daemon could listen there. It could not on a port in use, or on another machine's address."""
    try:
        socket.create_server(address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET).close()
    except OSError:
        return False
    return True
