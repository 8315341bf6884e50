"""Waiting to see which end of a new tunnel speaks first. asyncio's own readers cost a tenth of a tunnel's CPU."""

from __future__ import annotations

import asyncio
import select
import socket


class FirstSpeaker:
    """One epoll that watches both ends of every new tunnel, until one of them has something to read."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._epoll = select.epoll()
        self._waiting: dict[int, asyncio.Future[int]] = {}
        self._loop.add_reader(self._epoll, self._wake)

    async def is_client(self, client: socket.socket, server: socket.socket) -> bool:
        descriptors = client.fileno(), server.fileno()
        spoke: asyncio.Future[int] = self._loop.create_future()
        try:
            for descriptor in descriptors:
                self._epoll.register(descriptor, select.EPOLLIN)
                self._waiting[descriptor] = spoke
            return await spoke == descriptors[0]
        finally:
            for descriptor in descriptors:
                if self._waiting.pop(descriptor, None):
                    self._epoll.unregister(descriptor)

    def close(self) -> None:
        self._loop.remove_reader(self._epoll)
        self._waiting.clear()
        self._epoll.close()

    def _wake(self) -> None:
        for descriptor, _ in self._epoll.poll(0):
            if not (spoke := self._waiting[descriptor]).done():
                spoke.set_result(descriptor)
