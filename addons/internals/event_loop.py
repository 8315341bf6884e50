"""A patch to the event loop, through which mitmproxy is handed the socket of each upstream connection.

mitmproxy dials with `asyncio.open_connection(host, port)`, which would look the name up again and might reach an
address that was never judged. It does so in the task that ran the `server_connect` hook, so the hook can leave a dial
function in a context variable, and the loop's `create_connection` uses that in place of the name.

Retire it when `server_connect` can supply a socket, or an address that is kept apart from the server's name.
"""

from __future__ import annotations

import asyncio
import errno
import os
import socket
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

Dial = Callable[[], Awaitable[socket.socket]]

_DIAL: ContextVar[Dial | None] = ContextVar("dial", default=None)


def install() -> None:
    loop = asyncio.get_running_loop()
    stock = partial(type(loop).create_connection, loop)

    async def create_connection(factory: Any, *address: Any, **options: Any) -> Any:
        if (dial := _DIAL.get()) is None:
            return await stock(factory, *address, **options)
        _DIAL.set(None)
        transport, protocol = await stock(factory, sock=await dial())
        if transport.get_extra_info("peername") is None:
            # mitmproxy would fail an assertion on this, and leave the client waiting.
            transport.abort()
            raise ConnectionResetError(os.strerror(errno.ECONNRESET))
        return transport, protocol

    loop.create_connection = create_connection  # type: ignore[method-assign,assignment]


def dial_next_with(dial: Dial) -> None:
    """Have the next connection that this task opens use the socket that `dial` gives."""
    _DIAL.set(dial)


def dial_was_skipped() -> bool:
    """Whether this task's dial function is still unused, which means that mitmproxy connected in some other way."""
    return _DIAL.get() is not None
