"""How the program's own requests, for a bundle or to a collector, leave the machine."""

from __future__ import annotations

import os
import urllib.request
from collections.abc import Iterable
from contextlib import suppress

from ..policy.addresses import LOOPBACK
from ..policy.errors import SbxError
from ..policy.hosts import LOCALHOST, as_address, parse_target
from . import daemon_info
from .own_listeners import OwnListeners


def proxies(listeners: Iterable[str] = ()) -> dict[str, str]:
    """The environment's proxy for each scheme, unless that is the daemon.

    A shell that ran `sbx env` points at the daemon, which would judge the request by the policy that it is meant to
    replace, or log each export as a decision to export. `listeners` are those of a daemon that is still starting.
    """
    if "SANDBOX_NAME" in os.environ:
        return {}
    info = daemon_info.read()
    own = OwnListeners([*listeners, *(info.listeners.get("forward", ()) if info else ())])
    named = urllib.request.getproxies()
    return {scheme: named[scheme] for scheme in ("http", "https") if scheme in named and not _is(own, named[scheme])}


def _is(own: OwnListeners, proxy: str) -> bool:
    with suppress(SbxError):
        host, port = parse_target(proxy if "://" in proxy else f"http://{proxy}")
        addresses = LOOPBACK if host == LOCALHOST else (as_address(host),)
        return any(address and own.include(address, port) for address in addresses)
    return False
