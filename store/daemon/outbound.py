"""How the program's own requests, for a bundle or to a collector, leave the machine."""

from __future__ import annotations

import os
import urllib.request
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from ...policy.errors import SbxError
from ...policy.network.addresses import LOOPBACK
from ...policy.network.hosts import LOCALHOST, as_address, parse_target
from . import info as daemon_info
from .own_listeners import OwnListeners


class OutboundRoute(NamedTuple):
    """The way out for the program's own requests.

    `choose_proxy` gives the proxy for a URL, or nothing. `ca_files` are trusted beside the system's roots.
    """

    choose_proxy: Callable[[str], str | None]
    ca_files: tuple[str, ...] = ()

    def proxies(self, url: str) -> dict[str, str]:
        return dict.fromkeys(("http", "https"), proxy) if (proxy := self.choose_proxy(url)) else {}


def environment_proxy(url: str, listeners: Iterable[str] = ()) -> str | None:
    """The proxy that the environment names for a URL, unless that is the daemon.

    A shell that ran `sbx env` points at the daemon, which would judge a pull by the policy that it is meant to replace,
    and log each export as a decision to export. `listeners` are those of a daemon that is still starting.
    """
    parts = urlsplit(url)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or "SANDBOX_NAME" in os.environ or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    info = daemon_info.read()
    own = OwnListeners([*listeners, *(info.listeners["forward"] if info else ())])
    return None if _is_the_daemon(proxy, own) else proxy


USUAL_ROUTE = OutboundRoute(environment_proxy)


def _is_the_daemon(proxy: str, own: OwnListeners) -> bool:
    with suppress(SbxError):
        host, port = parse_target(proxy if "://" in proxy else f"http://{proxy}")
        addresses = LOOPBACK if host == LOCALHOST else (as_address(host),)
        return any(address and own.include(address, port) for address in addresses)
    return False
