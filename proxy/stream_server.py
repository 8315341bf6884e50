"""Serving the small protocols of a sandbox (DNS over TCP, the guard, browser-open), with bounds on what it can hold."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from ..egress.errors import log_internal_error, log_os_error
from ..egress.sockets import OUT_OF_DESCRIPTORS_PAUSE, ready

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

MAX_MESSAGE = 1 << 17
# For one listener. Past this many the oldest is dropped, so that silent clients cannot shut others out.
_MAX_CLIENTS = 256
_SECONDS = 30


class Tasks:
    """A service's running tasks, oldest first. An error that ends one is reported."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], None] = {}

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._running[task] = None
        task.add_done_callback(self._finished)

    def cancel_oldest(self) -> None:
        next(task for task in self._running if not task.cancelling()).cancel()

    async def aclose(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finished(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            log_internal_error(error)


@contextmanager
def when_readable(sock: socket.socket, read: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    sock.setblocking(False)
    loop.add_reader(sock, read)
    try:
        yield
    finally:
        loop.remove_reader(sock)


@asynccontextmanager
async def serve_streams(listener: socket.socket, handle: Handler, seconds: float = _SECONDS) -> AsyncIterator[None]:
    """Call `handle` for each client of a listening socket, and hang up when it returns or has taken too long."""
    accepting, clients = Tasks(), Tasks()
    listener.setblocking(False)
    accepting.start(_accept(listener, handle, clients, seconds))
    try:
        yield
    finally:
        await accepting.aclose()
        await clients.aclose()


async def _accept(listener: socket.socket, handle: Handler, clients: Tasks, seconds: float) -> None:
    while await ready(listener):
        try:
            sock, _ = listener.accept()
        except BlockingIOError:
            continue
        except ConnectionError as error:
            log_os_error("a client left before it was accepted", error)
            continue
        except OSError as error:
            log_os_error("a connection cannot be accepted", error)
            await asyncio.sleep(OUT_OF_DESCRIPTORS_PAUSE)
            continue
        clients.start(_serve_client(sock, handle, seconds))
        if len(clients) > _MAX_CLIENTS:
            clients.cancel_oldest()


async def _serve_client(sock: socket.socket, handle: Handler, seconds: float) -> None:
    try:
        reader, writer = await asyncio.open_connection(sock=sock, limit=MAX_MESSAGE)
        try:
            async with asyncio.timeout(seconds):
                await handle(reader, writer)
                writer.close()
                await writer.wait_closed()
        finally:
            if not writer.is_closing() or writer.transport.get_write_buffer_size():
                writer.transport.abort()
    except (EOFError, asyncio.LimitOverrunError):
        # The client stopped in the middle of a message, or sent one that is too long. Hanging up is the answer.
        return
    except OSError as error:
        log_os_error("a sandbox's request was not answered", error)
