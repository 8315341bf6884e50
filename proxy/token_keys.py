"""The daemon's service that readies the verifier of OIDC tokens, and reports on its keys."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from ipaddress import ip_address

from ..policy.network.hosts import Target
from .runtime import Runtime


@asynccontextmanager
async def verify_tokens(runtime: Runtime) -> AsyncIterator[None]:
    tokens = runtime.gate.tokens
    tokens.route = runtime.route
    tokens.is_gateway = is_gateway(runtime.options.listeners.get("forward", ()))
    runtime.status.append(lambda: {"issuers": tokens.status()})
    yield


def is_gateway(listeners: Iterable[Target]) -> bool:
    """Whether the proxy listens for other machines, with no listener that is for this machine alone."""
    addresses = [ip_address(listener.host) for listener in listeners]
    return bool(addresses) and not any(address.is_loopback for address in addresses)
