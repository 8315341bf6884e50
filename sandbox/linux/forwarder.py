"""The process that carries connections from the host to the ports of one run.

It is in the sandbox's network namespace, but in none of its other ones, so the sandbox can neither see nor signal it.
A socket stays in the namespace where it was made. So whoever publishes a port listens on the host and sends that socket
here, and all that this process itself can connect to is the sandbox's loopback. Requests come over a socket in the
run's folder, and nothing that the sandbox sends is ever parsed.
"""

from __future__ import annotations

import errno
import gc
import json
import os
import resource
import socket
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from ...policy.errors import SbxError
from ...store.live_runs import MAX_MESSAGE
from ...system.listeners import LOOPBACKS, NO_IPV6
from ...system.os_errors import ignoring
from .. import failures
from . import network

# For each listener. Further clients are hung up on.
MAX_CONNECTIONS = 1024
_CHUNK = 1 << 16
_CONNECT_SECONDS = 5
_REQUEST_SECONDS = 2
_PAUSE_SECONDS = 0.1
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_PEER_GONE = (errno.ECONNRESET, errno.ECONNABORTED, errno.EPIPE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTUNREACH)


class Mapping(NamedTuple):
    """One address of the host that leads to a port of the sandbox."""

    host_ip: str
    host_port: int
    sandbox_port: int


def start(requests: socket.socket, lifeline: int, host_ports: Collection[int]) -> None:
    """Fork the forwarder. It ends when the other end of the pipe `lifeline` is closed."""
    if os.fork() != 0:
        return
    try:
        _keep_only(requests.fileno(), lifeline)
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        threading.Thread(target=_Forwarder(host_ports).serve, args=(requests,), daemon=True).start()
        os.read(lifeline, 1)
    finally:
        os._exit(0)


def _keep_only(*kept: int) -> None:
    """Let go of the launcher's files. Holding its lock, its output or its channel would make a run seem to go on."""
    # The launcher's objects must not be collected here, or they would close descriptors that have been reused.
    gc.freeze()
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, *kept}:
        # The listing includes its own descriptor, which is closed by now.
        with ignoring(errno.EBADF):
            os.close(descriptor)


class _Forwarder:
    """The published ports of a run, and the answers to `live_runs.ask_forwarder`."""

    def __init__(self, host_ports: Collection[int]) -> None:
        self._host_ports = host_ports
        self._published: dict[Mapping, _Listener] = {}

    def serve(self, requests: socket.socket) -> None:
        while True:
            try:
                with requests.accept()[0] as caller:
                    self._answer(caller)
            except OSError:
                # The caller left, or descriptors ran out. Either way the caller sees that it got no answer.
                time.sleep(_PAUSE_SECONDS)

    def _answer(self, caller: socket.socket) -> None:
        caller.settimeout(_REQUEST_SECONDS)
        message, descriptors, _, _ = socket.recv_fds(caller, MAX_MESSAGE, len(LOOPBACKS))
        listeners = [socket.socket(fileno=one) for one in descriptors]
        try:
            made = self._carry_out(json.loads(message), listeners)
            answer: dict[str, Any] = {"ports": list(self._published)}
        except Exception as error:
            for sock in listeners:
                sock.close()
            known = failures.explain(error, "the sandbox's port cannot be reached")
            made, answer = [], {"error": str(known), "remedy": known.remedy}
        socket.send_fds(caller, [json.dumps(answer).encode()], [sock.fileno() for sock in made])
        for sock in made:
            sock.close()

    def _carry_out(self, request: dict[str, Any], listeners: list[socket.socket]) -> list[socket.socket]:
        if "port" in request:
            network.refuse_own_port(request["port"], self._host_ports)
        match request["op"]:
            case "connect":
                return [_connect(request["port"])]
            case "publish":
                for sock in listeners:
                    address, port = sock.getsockname()[:2]
                    self._published[Mapping(address, port, request["port"])] = _Listener(sock, request["port"])
            case "unpublish":
                for mapping in self._published.keys() & {Mapping(*fields) for fields in request["ports"]}:
                    self._published.pop(mapping).close()
        return []


class _Listener:
    """A listening socket of the host, whose clients are each joined to `port` in the sandbox."""

    def __init__(self, sock: socket.socket, port: int) -> None:
        self._sock, self._port = sock, port
        self._open: dict[socket.socket, list[socket.socket]] = {}
        self._lock = threading.Lock()
        self._is_closed = False
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def close(self) -> None:
        """Free the port, and cut its connections."""
        self._is_closed = True
        # This wakes the thread that waits for a client, which closing would not.
        _cut(self._sock)
        self._accepting.join()
        self._sock.close()
        with self._lock:
            for ends in self._open.values():
                _cut(*ends)

    def _accept(self) -> None:
        while not self._is_closed:
            try:
                client, _ = self._sock.accept()
            except OSError as error:
                # Any other error is that of one client that has already left, or is the sign from `close`.
                if error.errno in _SHORTAGES:
                    time.sleep(_PAUSE_SECONDS)
                continue
            with self._lock:
                self._open[client] = [client]
            if len(self._open) > MAX_CONNECTIONS or not _in_thread(self._carry, client):
                self._forget(client)

    def _carry(self, client: socket.socket) -> None:
        try:
            # If nothing listens inside, the client learns of it by being hung up on.
            with suppress(SbxError, TimeoutError):
                server = _connect(self._port)
                with self._lock:
                    self._open[client].append(server)
                _relay(client, server)
        finally:
            self._forget(client)

    def _forget(self, client: socket.socket) -> None:
        with self._lock:
            for sock in self._open.pop(client):
                sock.close()


def _connect(port: int) -> socket.socket:
    """A server inside may listen on either loopback address alone."""
    for address in LOOPBACKS:
        with ignoring(errno.ECONNREFUSED, *NO_IPV6):
            sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
            try:
                sock.settimeout(_CONNECT_SECONDS)
                sock.connect((address, port))
            except OSError:
                sock.close()
                raise
            sock.settimeout(None)
            return sock
    raise SbxError(f"nothing listens on port {port} in the sandbox")


def _relay(client: socket.socket, server: socket.socket) -> None:
    for sock in (client, server):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if answering := _in_thread(_copy, server, client):
        _copy(client, server)
        answering.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    """One direction of a connection. It ends by itself, as a peer that has finished sending may still be reading."""
    try:
        while data := source.recv(_CHUNK):
            sink.sendall(data)
    except OSError as error:
        if error.errno not in _PEER_GONE:
            _cut(source, sink)
            raise
    # Where the sink has gone, the other direction still delivers what that sent first, such as an early answer.
    with ignoring(errno.ENOTCONN):
        sink.shutdown(socket.SHUT_WR)


def _cut(*sockets: socket.socket) -> None:
    for sock in sockets:
        with ignoring(errno.ENOTCONN):
            sock.shutdown(socket.SHUT_RDWR)


def _in_thread(work: Callable[..., None], *sockets: socket.socket) -> threading.Thread | None:
    """None if the system has no thread to spare, in which case that one connection is dropped."""
    thread = threading.Thread(target=work, args=sockets, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread
