"""The daemon's control socket. It lies in the state folder, which no sandbox can reach."""

from __future__ import annotations

import asyncio
import json
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from ..egress.errors import log_os_error, refusal_for
from ..egress.sockets import OUT_OF_DESCRIPTORS_PAUSE, ready
from ..store.daemon.control_client import control_path, socket_path

# A handler gets the request, the sockets sent with it, and a stack that is unwound when the caller disconnects.
Handler = Callable[[dict[str, Any], list[socket.socket], AsyncExitStack], Awaitable[dict[str, Any]]]

_MAX_REQUEST = 1 << 16
_MAX_FDS = 32


@asynccontextmanager
async def serve_control(handlers: dict[str, Handler]) -> AsyncIterator[None]:
    with suppress(FileNotFoundError):
        os.unlink(control_path())
    with socket.socket(socket.AF_UNIX) as listener, socket_path(control_path()) as path:
        listener.bind(path)
        os.chmod(control_path(), 0o600)
        listener.listen(128)
        listener.setblocking(False)
        tasks: set[asyncio.Task[None]] = set()
        tasks.add(asyncio.create_task(_accept(listener, handlers, tasks)))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with suppress(FileNotFoundError):
                os.unlink(control_path())


async def _accept(listener: socket.socket, handlers: dict[str, Handler], tasks: set[asyncio.Task[None]]) -> None:
    while True:
        try:
            sock, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError as error:
            log_os_error("a control connection cannot be accepted", error)
            await asyncio.sleep(OUT_OF_DESCRIPTORS_PAUSE)
            continue
        task = asyncio.create_task(_serve(sock, handlers))
        tasks.add(task)
        task.add_done_callback(tasks.discard)


async def _serve(sock: socket.socket, handlers: dict[str, Handler]) -> None:
    try:
        await _answer(sock, handlers)
    except OSError as error:
        log_os_error("a control connection failed", error)


async def _answer(sock: socket.socket, handlers: dict[str, Handler]) -> None:
    """Answer one request, and keep what its handler set up until the caller disconnects."""
    async with AsyncExitStack() as stack:
        stack.enter_context(sock)
        await ready(sock)
        line, fds, _, _ = socket.recv_fds(sock, _MAX_REQUEST, _MAX_FDS)
        sockets = [stack.enter_context(socket.socket(fileno=fd)) for fd in fds]
        for received in sockets:
            received.set_inheritable(False)
        if not line:
            return
        try:
            request = json.loads(line)
            answer = await handlers[request["op"]](request, sockets, stack)
        except Exception as error:
            decision = refusal_for(error).decision
            answer = {"error": decision.reason, "remedy": decision.remedy}
        await asyncio.get_running_loop().sock_sendall(sock, json.dumps(answer).encode() + b"\n")
        await ready(sock)
