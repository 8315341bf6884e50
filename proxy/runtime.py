"""What the daemon's services share."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import Callable
from typing import Any

from ..egress.gate import EgressGate
from ..policy.errors import SbxError
from ..policy.network.hosts import Target, parse_target
from ..store.daemon.outbound import OutboundRoute, environment_proxy
from ..store.daemon.own_listeners import OwnListeners
from .control import Handler
from .listener import BACKLOG, Acceptor, Listener
from .options import Options, listener_option


class Runtime:
    """The running daemon as its services see it: the options, the gate and the listeners.

    A service may add `handlers` to the control socket, and `status` functions whose keys join `daemon status`.
    """

    def __init__(self, options: Options, gate: EgressGate, acceptor: Acceptor) -> None:
        self.options = options
        self.gate = gate
        self.acceptor = acceptor
        self.listeners: dict[str, list[str]] = {}
        # The listeners of `--listen` and `--transparent`.
        self.proxies: list[Listener] = []
        self.handlers: dict[str, Handler] = {}
        self.status: list[Callable[[], dict[str, Any]]] = []

    @property
    def route(self) -> OutboundRoute:
        """How the daemon's own requests leave: as its clients' do, and never through the daemon itself."""

        def choose_proxy(url: str) -> str | None:
            if self.options.upstream_proxy:
                return self.options.upstream_proxy if self.gate.upstream_proxy_for(parse_target(url)) else None
            return environment_proxy(url, self.listeners.get("forward", ()))

        return OutboundRoute(choose_proxy, self.options.upstream_cas)

    def bind(self, role: str, address: Target, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        """A listening or datagram socket, which from now on counts as one of the daemon's own listeners."""
        sock = socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET, kind)
        try:
            if sock.family == socket.AF_INET6:
                # [::] takes IPv4 too, unless the same port has an IPv4 listener of its own.
                twins = [other for other in self.options.listeners.get(role, ()) if ":" not in other.host]
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, any(t.port == address.port for t in twins))
            if kind == socket.SOCK_STREAM:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sock.bind(address)
            if kind == socket.SOCK_STREAM:
                sock.listen(BACKLOG)
        except OSError as error:
            sock.close()
            remedy = f"choose another address with {listener_option(role)}" if error.errno == errno.EADDRINUSE else ""
            raise SbxError(f"cannot listen on {address}: {os.strerror(error.errno or 0)}", remedy) from None
        bound = str(Target(address.host, sock.getsockname()[1]))
        if bound not in self.listeners.setdefault(role, []):
            self.listeners[role].append(bound)
        self.gate.own_listeners = OwnListeners(one for addresses in self.listeners.values() for one in addresses)
        return sock
