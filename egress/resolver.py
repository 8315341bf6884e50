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
from ..system.workers import Workers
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
        self._workers = Workers("lookup")
        self._running: dict[str, asyncio.Task[list[Address]]] = {}
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(LOOKUPS_PER_SANDBOX))

    async def resolve(self, host: str, sandbox: str = "") -> list[Address]:
        """At least one address, or `Unreachable`."""
        if (known := self._cache.get(host)) and known[0] > time.monotonic():
            return known[1]
        if (literal := as_address(host)) is not None:
            return [literal]
        if is_localhost(host):
            return list(LOOPBACK)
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
        addresses, seconds = await (self._ask_server(host) if self._server else self._ask_system(host))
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
        chains = [answer.chaining_result for answer in answers if not isinstance(answer, BaseException)]
        sets = [chain.answer for chain in chains if chain.answer]
        errors = [answer for answer in answers if isinstance(answer, BaseException)]
        if not sets and (error := next((one for one in errors if not isinstance(one, NXDOMAIN)), None)):
            raise Unreachable(f"the lookup of {host} failed: {type(error).__name__}")
        addresses = [ip_address(record.address) for records in sets for record in records]
        # An alias on the way may expire before the addresses do.
        return addresses, min((chain.minimum_ttl for chain in chains if chain.answer), default=0)

    async def _ask_system(self, host: str) -> tuple[list[Address], float]:
        """getaddrinfo cannot be cancelled, and does not say how long its answer is good for."""
        try:
            found = await self._workers.run(partial(socket.getaddrinfo, host.encode(), None, type=socket.SOCK_STREAM))
        except OSError as error:
            kind = NoSuchName if error.errno == socket.EAI_NONAME else Unreachable
            raise kind(f"the lookup of {host} failed: {error.strerror}") from None
        return list(dict.fromkeys(socket_address(str(entry[4][0])) for entry in found)), CACHE_SECONDS
