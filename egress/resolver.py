"""Looking names up: off the event loop, with a deadline and a short memory. Only allowed names ever get here."""

from __future__ import annotations

import asyncio
import socket
import time
from collections import defaultdict
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING

from ..policy.network.addresses import LOOPBACK, Address
from ..policy.network.hosts import Target, as_address, is_localhost
from ..system.threads import call_in_thread
from .attempt import Unreachable
from .identity import socket_address

if TYPE_CHECKING:
    import dns.asyncresolver

TIMEOUT = 8.0
CACHE_SECONDS = 30
MAX_CACHED = 10_000
# How many may run at once. The limit is for each sandbox, so that lookups which hang stall no other.
LOOKUPS_PER_SANDBOX = 64


class NoSuchName(Unreachable):
    """The error for a name that has no address, as distinct from a lookup that failed."""


class Resolver:
    """The daemon's resolver, with a cache. It asks the system, or the DNS server at `server`."""

    def __init__(self, server: Target | None = None) -> None:
        self._server = server
        self._cache: dict[str, tuple[float, list[Address]]] = {}
        self._running: dict[str, asyncio.Task[list[Address]]] = {}
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(LOOKUPS_PER_SANDBOX))

    async def resolve(self, host: str, sandbox: str = "") -> list[Address]:
        """At least one address, or `Unreachable`."""
        if (literal := as_address(host)) is not None:
            return [literal]
        if is_localhost(host):
            return list(LOOPBACK)
        expires, addresses = self._cache.get(host, (0.0, []))
        if expires > time.monotonic():
            return addresses
        try:
            async with asyncio.timeout(TIMEOUT):
                return await asyncio.shield(self._running.get(host) or await self._begin(host, self._turns[sandbox]))
        except TimeoutError:
            raise Unreachable(f"the lookup of {host} timed out") from None

    def upstream(self) -> dns.asyncresolver.Resolver:
        """A client of the same DNS server, for record types other than addresses."""
        import dns.asyncresolver

        client = dns.asyncresolver.Resolver(configure=self._server is None)
        if self._server:
            client.port = self._server.port
            client.nameservers = [self._server.host]
        client.lifetime = TIMEOUT
        return client

    async def _begin(self, host: str, turns: asyncio.Semaphore) -> asyncio.Task[list[Address]]:
        def finished(task: asyncio.Task[list[Address]]) -> None:
            turns.release()
            self._running.pop(host, None)
            # All who waited may have timed out. Reading the error keeps asyncio from reporting it as unseen.
            if not task.cancelled():
                task.exception()

        await turns.acquire()
        task = self._running[host] = asyncio.create_task(self._look_up(host))
        task.add_done_callback(finished)
        return task

    async def _look_up(self, host: str) -> list[Address]:
        addresses, seconds = await (self._ask_server(host) if self._server else _ask_system(host))
        if not addresses:
            raise NoSuchName(f"{host} has no address")
        if len(self._cache) >= MAX_CACHED:
            self._cache.clear()
        self._cache[host] = (time.monotonic() + min(seconds, CACHE_SECONDS), addresses)
        return addresses

    async def _ask_server(self, host: str) -> tuple[list[Address], float]:
        from dns.resolver import NXDOMAIN

        # Not `resolve_name`, which gives each question a single try.
        questions = (self.upstream().resolve(f"{host}.", kind, raise_on_no_answer=False) for kind in ("A", "AAAA"))
        answers = await asyncio.gather(*questions, return_exceptions=True)
        sets = [answer.rrset for answer in answers if not isinstance(answer, BaseException) and answer.rrset]
        errors = [answer for answer in answers if isinstance(answer, BaseException)]
        if not sets and (error := next((one for one in errors if not isinstance(one, NXDOMAIN)), None)):
            raise Unreachable(f"the lookup of {host} failed: {type(error).__name__}")
        addresses = [ip_address(record.address) for records in sets for record in records]
        return addresses, min((records.ttl for records in sets), default=0)


async def _ask_system(host: str) -> tuple[list[Address], float]:
    """A call to getaddrinfo cannot be cancelled, so it gets a thread that neither a pool nor the exit waits for."""
    look_up = partial(socket.getaddrinfo, host.encode(), None, type=socket.SOCK_STREAM)
    try:
        found = await asyncio.wrap_future(call_in_thread(look_up, "lookup"))
    except OSError as error:
        kind = NoSuchName if error.errno == socket.EAI_NONAME else Unreachable
        raise kind(f"the lookup of {host} failed: {error.strerror}") from None
    return list(dict.fromkeys(socket_address(str(entry[4][0])) for entry in found)), CACHE_SECONDS
