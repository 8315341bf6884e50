"""The daemon's side of the relay process: handing it tunnels, cutting them, and counting their bytes."""

from __future__ import annotations

import asyncio
import itertools
import os
import socket
import subprocess
import sys
from functools import partial

import structlog

from ...egress.attempt import Attempt
from ...egress.connection_limits import Slot
from ...egress.errors import log_os_error
from ...egress.gate import EgressGate
from . import relay_process
from .relay_process import CLIENT_DONE, ENDED, ORDER, ORDERS_PER_MESSAGE, REPORT, REPORTS_PER_MESSAGE

AVAILABLE = hasattr(os, "splice")
_RETRY_SECONDS = 0.01

log = structlog.get_logger()


class Relay:
    """The relay process as the daemon sees it: its channel, the orders still to send, and the tunnels it carries."""

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate
        self._loop = asyncio.get_running_loop()
        self._numbers = itertools.count(1)
        self._tunnels: dict[int, tuple[Attempt, Slot]] = {}
        self._orders: list[tuple[int, tuple[socket.socket, ...]]] = []
        self._channel: socket.socket | None = None
        self._start()

    def carry(self, attempt: Attempt, slot: Slot, client: socket.socket) -> None:
        """Take over a judged tunnel, with its sockets and its slot."""
        assert attempt.socket
        if self._channel is None:
            self._start()
        number = next(self._numbers)
        server, attempt.socket = attempt.socket, None
        self._tunnels[number] = (attempt, slot)
        self._gate.watch(attempt, partial(self._order, number))
        self._order(number, client, server)

    def close(self) -> None:
        """End every tunnel, after a last count of its bytes."""
        if channel := self._channel:
            try:
                channel.shutdown(socket.SHUT_WR)
                channel.settimeout(2)
                while self._take_reports(channel):
                    pass
            except OSError as error:
                log_os_error("the relay's last byte counts were not read", error)
            self._stop(channel)

    def _start(self) -> None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            # In our process group, Ctrl-Z would stop it too, and a SIGCONT to the daemon alone would leave it so.
            command = [sys.executable, "-IS", relay_process.__file__]
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
        ours.setblocking(False)
        self._channel = ours
        self._loop.add_reader(ours, self._on_reports, ours)

    def _stop(self, channel: socket.socket) -> None:
        self._loop.remove_reader(channel)
        channel.close()
        self._channel = None
        self._process.kill()
        self._process.wait()
        while self._orders:
            for sock in self._orders.pop()[1]:
                sock.close()
        for number in list(self._tunnels):
            self._ended(number)

    def _order(self, number: int, *sockets: socket.socket) -> None:
        if not self._orders:
            self._loop.call_soon(self._send_orders)
        self._orders.append((number, sockets))

    def _send_orders(self) -> None:
        while self._orders and self._channel:
            batch = self._orders[:ORDERS_PER_MESSAGE]
            message = b"".join(ORDER.pack(number, bool(pair)) for number, pair in batch)
            sockets = [sock for _, pair in batch for sock in pair]
            try:
                socket.send_fds(self._channel, [message], [sock.fileno() for sock in sockets])
            except OSError as error:
                if not isinstance(error, BlockingIOError):
                    log_os_error("the relay cannot be given a tunnel yet", error)
                self._loop.call_later(_RETRY_SECONDS, self._send_orders)
                return
            del self._orders[: len(batch)]
            for sock in sockets:
                sock.close()

    def _on_reports(self, channel: socket.socket) -> None:
        try:
            alive = self._take_reports(channel)
        except BlockingIOError:
            return
        except OSError as error:
            log_os_error("the relay's reports cannot be read", error)
            alive = False
        if not alive:
            log.error("the relay process ended, and its tunnels with it; the next tunnel starts another")
            self._stop(channel)

    def _take_reports(self, channel: socket.socket) -> bool:
        message = channel.recv(REPORT.size * REPORTS_PER_MESSAGE)
        for number, sent, received, state in REPORT.iter_unpack(message):
            attempt = self._tunnels[number][0]
            self._gate.count(attempt, sent, received)
            if state == CLIENT_DONE:
                self._gate.half_closed(attempt)
            elif state == ENDED:
                self._ended(number)
        return bool(message)

    def _ended(self, number: int) -> None:
        attempt, slot = self._tunnels.pop(number)
        self._gate.release(attempt)
        self._gate.limiter.leave(slot)
