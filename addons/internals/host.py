"""mitmproxy, embedded: a `Master` with our addons alone, serving sockets that the daemon accepted."""

from __future__ import annotations

import asyncio
import itertools
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cache
from typing import Any

import structlog
from mitmproxy import options
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.connection import Connection
from mitmproxy.exceptions import AddonHalt
from mitmproxy.master import Master
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.mode_specs import ProxyMode
from mitmproxy.proxy.server import LiveConnectionHandler

from ...egress.client import Client
from ...egress.errors import log_internal_error, log_os_error
from ...egress.gate import EgressGate
from ..chain import make_addons
from ..session import Session
from . import speedups
from .large_reads import LargeReads
from .root_layer import RootLayer
from .shortcuts import StartsHooks, with_shortcuts

IDLE_SECONDS = 24 * 3600
_CONGESTION_POLL = 0.005
# What may wait for a peer that sends without reading, before it is no longer read from.
_MAX_UNREAD = 4 << 20
_REGULAR = ProxyMode.parse("regular")

log = structlog.get_logger()


class MitmproxyHost:
    """The mitmproxy inside the daemon. It has no listeners of its own, and is handed each client."""

    def __init__(self, gate: EgressGate, upstream_cas: Sequence[str]) -> None:
        self._gate = gate
        addons = make_addons(gate, upstream_cas)
        self._master = Master(options.Options())
        # Proxyserver never listens here. It is loaded for the options that it declares, which the layers read.
        self._master.addons.add(Proxyserver(), *addons)
        self._master.options.update(server=False, connection_strategy="lazy", websocket=False)
        self._master._legacy_log_events.uninstall()
        self._options = speedups.frozen(self._master.options)
        speedups.install()
        self._hooks = cache(lambda name: [getattr(addon, name) for addon in addons if hasattr(addon, name)])

    async def serve(self, client: Client) -> None:
        """Serve a client whose bytes are all unread; or, if its tunnel is already open, all since its CONNECT."""
        reader, writer = await asyncio.open_connection(sock=client.socket)
        try:
            if writer.get_extra_info("peername") is None:
                return
            handler = _Handler(reader, writer, self._options, self._hooks)
            session = handler.session = Session(self._gate, handler, client.slot, client.caller, client.destination)
            if client.tunnel:
                session.begin_tunnel(client.tunnel)
            handler.layer = _QuickRootLayer(handler.layer.context, session)
            try:
                await handler.handle_client()
            finally:
                session.close()
            await session.ended.wait()
        finally:
            writer.close()


class _QuickRootLayer(RootLayer):
    """The top layer, with the short cuts for the hooks and the sends of TLS handshakes."""

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        return with_shortcuts(super().handle_event, event, self._session.handler)


class _Handler(LiveConnectionHandler, StartsHooks):
    """mitmproxy's handler of one client's sockets, changed to fail closed and to pace each direction by itself."""

    session: Session

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        settings: options.Options,
        hooks: Callable[[str], list[Callable[..., Any]]],
    ) -> None:
        super().__init__(reader, writer, settings, _REGULAR)
        self.timeout_watchdog.timeout = IDLE_SECONDS
        self._hooks = hooks
        self._started: dict[commands.StartHook, asyncio.Task[None]] = {}

    def start_hook(self, hook: commands.StartHook) -> bool:
        if hook in self._started:
            return False
        steps = self._call_addons(hook)
        if (first := next(steps, None)) is None:
            return True
        # From Python 3.12 a task begins at once, and so has ended by now if nothing made it wait.
        task = asyncio.create_task(self._wait_for(itertools.chain([first], steps)))
        if not task.done():
            self._started[hook] = task
        return task.done()

    async def handle_hook(self, hook: commands.StartHook) -> None:
        await (self._started.pop(hook, None) or self._wait_for(self._call_addons(hook)))

    def _call_addons(self, hook: commands.StartHook) -> Iterator[Awaitable[None]]:
        """Call each addon in turn, and give what must be awaited before the next one is called.

        mitmproxy's own dispatch would log an exception and carry on.
        """
        if not (methods := self._hooks(hook.name)):
            return
        arguments = hook.args()
        try:
            for method in methods:
                if (unfinished := method(*arguments)) is not None:
                    yield unfinished
        except Exception as error:
            self._hook_raised(error)

    async def _wait_for(self, steps: Iterator[Awaitable[None]]) -> None:
        try:
            for step in steps:
                await step
        except Exception as error:
            self._hook_raised(error)

    def _hook_raised(self, error: Exception) -> None:
        if not isinstance(error, AddonHalt):
            log_internal_error(error)
            self.session.cut()

    async def handle_connection(self, connection: Connection) -> None:
        io = self.transports[connection]
        assert isinstance(io.reader, asyncio.StreamReader)
        io.reader = LargeReads(io.reader)  # type: ignore[assignment]
        await super().handle_connection(connection)

    async def drain_writers(self) -> None:
        """Pause reading from a connection until what it sent has left.

        mitmproxy waits for every connection at once, which deadlocks when both directions are full.
        """
        task = asyncio.current_task()
        source = next((connection for connection, io in self.transports.items() if io.handler is task), None)
        for connection, io in list(self.transports.items()):
            if not isinstance(io.writer, asyncio.StreamWriter):
                continue
            waiting = io.writer.transport.get_write_buffer_size()
            if waiting > (_MAX_UNREAD if connection is source else 0) or io.writer.is_closing():
                try:
                    await io.writer.drain()
                except OSError as error:
                    log_os_error("a peer stopped taking data", error)
                    # A closed origin may have left an answer to be read, so its own task is left to find the end.
                    if io.handler and connection is self.client:
                        io.handler.cancel("the client has gone")
        while source and any(congested(source) for congested in self.session.congestion):
            await asyncio.sleep(_CONGESTION_POLL)

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        # mitmproxy's messages quote what peers sent, which may be secret. The decision log has what users need.
        if error := exc_info[1] if isinstance(exc_info, tuple) else exc_info and sys.exception():
            log_internal_error(error)
        elif level >= logging.ERROR:
            log.error("a connection failed inside mitmproxy", client=self.client.peername[0])
