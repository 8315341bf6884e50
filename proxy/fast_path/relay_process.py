"""The process that moves the bytes of undecrypted tunnels, with `splice`, so that they never enter user space.

It is a process of its own so that nothing the daemon does, such as decrypting or loading a policy, delays a tunnel. It
knows no policy, imports only the standard library, and ends when the daemon closes the channel or dies.

The daemon sends batches of `ORDER`: a tunnel's number, and whether to begin it, on the next two sockets, or to cut it.
It receives batches of `REPORT`: a number, the bytes moved each way since the last report, and the tunnel's state.
"""

from __future__ import annotations

import errno
import fcntl
import os
import select
import signal
import socket
import struct
import sys
import time
import traceback
from contextlib import suppress
from functools import cache
from types import TracebackType

ORDER = struct.Struct("=Q?")
ORDERS_PER_MESSAGE = 64
REPORT = struct.Struct("=QQQB")
OPEN, CLIENT_DONE, ENDED = range(3)
REPORTS_PER_MESSAGE = 1000
_REPORT_SECONDS = 0.2
_PIPE_BYTES = 1 << 20
_SPARE_PIPES = 8
# A download arrives a TLS record at a time, and waking for each costs more than moving it. So once a direction has sent
# `_BULK_BYTES` with no answer, a read of middling size is followed by a pause in which the next can grow.
_BULK_BYTES = 1 << 20
_MIDDLING = range(4 << 10, 512 << 10)
_GATHER_SECONDS = 0.0001
_PEER_IS_GONE = (errno.ENOTCONN, errno.EHOSTUNREACH, errno.ENETUNREACH)


class _End:
    """One socket of a tunnel. `pipe` holds `pending` bytes that were read from it and that its peer has yet to take."""

    __slots__ = ("at_eof", "fd", "mask", "moved", "number", "peer", "pending", "pipe", "unanswered")
    peer: _End

    def __init__(self, number: int, fd: int) -> None:
        self.number, self.fd = number, fd
        self.moved = self.pending = self.mask = self.unanswered = 0
        self.at_eof = False
        self.pipe: tuple[int, int] | None = None


class _Relay:
    """The event loop of the process: one epoll over the daemon's channel and both ends of every tunnel."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._epoll = select.epoll()
        self._epoll.register(channel, select.EPOLLIN)
        self._ends: dict[int, _End] = {}
        self._clients: dict[int, _End] = {}
        self._gather = False
        self._active: set[int] = set()
        self._reports: list[bytes] = []
        # Pipes are shared: a direction keeps one only while its reader lags, so an idle tunnel holds none.
        self._pipes: list[tuple[int, int]] = []

    def run(self) -> None:
        ends, channel, next_report = self._ends, self._channel.fileno(), 0.0
        while True:
            has_orders = False
            for fd, events in self._epoll.poll(_REPORT_SECONDS if self._active or self._reports else None):
                if end := ends.get(fd):
                    self._serve(end, events)
                elif fd == channel:
                    has_orders = True
            # After the batch, so that a descriptor closed in it is not reused while it still has events there.
            if has_orders and not self._take_orders():
                break
            if (now := time.monotonic()) >= next_report:
                next_report = now + _REPORT_SECONDS
                self._report()
            if self._gather:
                self._gather = False
                time.sleep(_GATHER_SECONDS)
        self._channel.setblocking(True)
        self._report()

    def _serve(self, end: _End, events: int) -> None:
        try:
            if events & select.EPOLLPRI:
                # splice cannot get past urgent data, and TLS never sends any.
                raise ConnectionError
            if events != select.EPOLLIN and end.peer.pipe:
                self._push(end.peer, end.peer.pipe)
            if events != select.EPOLLOUT and end.pipe is None and not end.at_eof:
                self._pull(end)
        except OSError as error:
            _report_os_error(error)
            self._finish(end.number)

    def _pull(self, end: _End) -> None:
        pipe = end.pipe = self._pipes.pop() if self._pipes else _new_pipe()
        try:
            end.pending = os.splice(end.fd, pipe[1], _PIPE_BYTES, None, None, os.SPLICE_F_NONBLOCK)
        except BlockingIOError:
            self._give_back(end, pipe)
            return
        if end.pending:
            end.peer.unanswered = 0
            end.unanswered += end.pending
            if end.unanswered > _BULK_BYTES and end.pending in _MIDDLING:
                self._gather = True
            self._push(end, pipe)
            return
        self._give_back(end, pipe)
        end.at_eof = True
        if end.peer.at_eof:
            self._finish(end.number)
            return
        self._active.add(end.number)
        peer = socket.SocketType(socket.AF_INET, socket.SOCK_STREAM, 0, end.peer.fd)
        try:
            peer.shutdown(socket.SHUT_WR)
        finally:
            peer.detach()
        self._listen(end)

    def _push(self, end: _End, pipe: tuple[int, int]) -> None:
        try:
            moved = os.splice(pipe[0], end.peer.fd, end.pending, None, None, os.SPLICE_F_NONBLOCK)
        except BlockingIOError:
            moved = 0
        end.moved += moved
        end.pending -= moved
        self._active.add(end.number)
        if not end.pending:
            self._give_back(end, pipe)
        if end.pending or not end.mask & select.EPOLLIN:
            self._listen(end)
            self._listen(end.peer)

    def _give_back(self, end: _End, pipe: tuple[int, int]) -> None:
        end.pipe = None
        if end.pending or len(self._pipes) >= _SPARE_PIPES:
            os.close(pipe[0])
            os.close(pipe[1])
        else:
            self._pipes.append(pipe)

    def _listen(self, end: _End) -> None:
        """Read only while the peer keeps up. With nothing to wait for, leave the poll, which would report hang-ups."""
        mask = (0 if end.pipe or end.at_eof else select.EPOLLIN | select.EPOLLPRI) | (
            select.EPOLLOUT if end.peer.pipe else 0
        )
        if mask == end.mask:
            return
        if not mask:
            self._epoll.unregister(end.fd)
        elif end.mask:
            self._epoll.modify(end.fd, mask)
        else:
            self._epoll.register(end.fd, mask)
        end.mask = mask

    def _take_orders(self) -> bool:
        """Carry out the next batch of orders. False once the daemon has gone."""
        try:
            message, fds, _, _ = socket.recv_fds(self._channel, ORDER.size * ORDERS_PER_MESSAGE, 2 * ORDERS_PER_MESSAGE)
        except BlockingIOError:
            return True
        except OSError as error:
            _report_os_error(error)
            return False
        for number, begins in ORDER.iter_unpack(message):
            if not begins:
                self._finish(number)
            elif len(fds) >= 2:
                self._begin(number, fds.pop(0), fds.pop(0))
            else:
                # Out of descriptors: the kernel has dropped the rest.
                self._reports.append(REPORT.pack(number, 0, 0, ENDED))
        for fd in fds:
            os.close(fd)
        return bool(message)

    def _begin(self, number: int, client_fd: int, server_fd: int) -> None:
        client, server = _End(number, client_fd), _End(number, server_fd)
        client.peer, server.peer = server, client
        self._clients[number] = self._ends[client_fd] = client
        self._ends[server_fd] = server
        try:
            self._listen(client)
            self._listen(server)
            self._pull(client)
        except OSError as error:
            _report_os_error(error)
            self._finish(number)

    def _finish(self, number: int) -> None:
        if (client := self._clients.pop(number, None)) is None:
            return
        self._active.discard(number)
        self._reports.append(REPORT.pack(number, client.moved, client.peer.moved, ENDED))
        for end in (client, client.peer):
            if end.pipe:
                self._give_back(end, end.pipe)
            # The daemon may not have closed its copy yet, and then closing ours would not end the registration.
            if end.mask:
                self._epoll.unregister(end.fd)
            del self._ends[end.fd]
            os.close(end.fd)

    def _report(self) -> None:
        for client in map(self._clients.__getitem__, self._active):
            state = CLIENT_DONE if client.at_eof else OPEN
            self._reports.append(REPORT.pack(client.number, client.moved, client.peer.moved, state))
            client.moved = client.peer.moved = 0
        self._active.clear()
        try:
            while self._reports:
                self._channel.send(b"".join(self._reports[:REPORTS_PER_MESSAGE]))
                del self._reports[:REPORTS_PER_MESSAGE]
        except BlockingIOError:
            # The daemon is behind. What is left goes with the next report.
            return
        except OSError as error:
            _report_os_error(error)


def _new_pipe() -> tuple[int, int]:
    pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    # A user who is over the system's quota for pipes keeps the default size, which is only slower.
    try:
        fcntl.fcntl(pipe[0], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    except OSError as error:
        _say_once(f'level=info event="the relay cannot enlarge a pipe" cause="{error.strerror}"')
    return pipe


def _report_os_error(error: OSError) -> None:
    """A peer that has gone is how tunnels end. Anything else, such as running out of descriptors, is said once."""
    if not isinstance(error, ConnectionError | TimeoutError) and error.errno not in _PEER_IS_GONE:
        _say_once(f'level=warning event="a system call failed in the relay" cause="{error.strerror}"')


@cache
def _say_once(line: str) -> None:
    # With stderr full or closed there is nowhere left to say so, and the other tunnels must go on.
    with suppress(OSError):
        print(line, file=sys.stderr, flush=True)


def _report_crash(kind: type[BaseException], _error: BaseException, trace: TracebackType | None) -> None:
    places = (f"{__file__}:{line} in {frame.f_code.co_qualname}" for frame, line in traceback.walk_tb(trace))
    _say_once(f'level=error event="internal error" error={kind.__name__} frames="{" | ".join(places)}"')


if __name__ == "__main__":
    sys.excepthook = _report_crash
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _channel = socket.socket(fileno=0)
    _channel.setblocking(False)
    _Relay(_channel).run()
