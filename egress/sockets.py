"""Waiting on non-blocking sockets, and looking at their bytes without taking them."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable
from typing import TypeVar

from .sniff import MAX_SNIFF_BYTES

T = TypeVar("T")

# A listener whose `accept` failed stays readable, so it rests this long before the next try.
OUT_OF_DESCRIPTORS_PAUSE = 0.1


def tune(sock: socket.socket) -> None:
    """Send at once, and notice a peer that has vanished."""
    sock.setblocking(False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


async def ready(sock: socket.socket, *, writing: bool = False, timeout: float | None = None) -> bool:
    """Wait until a socket can be read, or written. False once `timeout` has passed."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[bool] = loop.create_future()
    add, remove = (loop.add_writer, loop.remove_writer) if writing else (loop.add_reader, loop.remove_reader)

    def wake(is_ready: bool) -> None:
        if not outcome.done():
            outcome.set_result(is_ready)

    timer = None if timeout is None else loop.call_later(timeout, wake, False)
    descriptor = sock.fileno()
    add(descriptor, wake, True)
    try:
        return await outcome
    finally:
        if timer:
            timer.cancel()
        remove(descriptor)


async def peek(sock: socket.socket, read: Callable[[bytes], T | None]) -> T | None:
    """Show `read` the unread bytes, as more arrive, until it gives a value. None if they end or grow too many."""
    seen, woken = 0, False
    try:
        while True:
            try:
                data = sock.recv(MAX_SNIFF_BYTES, socket.MSG_PEEK)
            except BlockingIOError:
                if woken:
                    return None
            else:
                if (result := read(data)) is not None:
                    return result
                if len(data) in (seen, MAX_SNIFF_BYTES):
                    return None
                # Bytes that stay unread would wake the loop for ever, so ask to be woken only for more.
                seen = len(data)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, seen + 1)
            await ready(sock)
            woken = True
    finally:
        if seen:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)


def head_of(data: bytes) -> bytes | None:
    """The head of an HTTP/1 message, with its blank line, once it is all there."""
    ends = [found + len(mark) for mark in (b"\n\r\n", b"\n\n") if (found := data.find(mark)) >= 0]
    return data[: min(ends)] if ends else None
