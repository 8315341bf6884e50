"""What the addons need from mitmproxy's connection handlers, each of which owns one client's sockets."""

from __future__ import annotations

from typing import TypeAlias

from mitmproxy import ctx
from mitmproxy.connection import Client
from mitmproxy.proxy.server import ConnectionHandler

Handler: TypeAlias = ConnectionHandler


def handler_of(client: Client) -> Handler:
    """The handler of a client that one of mitmdump's own listeners accepted."""
    handler: Handler = ctx.master.addons.get("proxyserver").connections[client.id]
    return handler


def client_of(handler: Handler) -> Client:
    return handler.client


def listen_addresses() -> list[tuple[str, int]]:
    """Where mitmdump's own listeners are bound."""
    return [(host, port) for host, port, *_ in ctx.master.addons.get("proxyserver").listen_addrs()]
