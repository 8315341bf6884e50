"""Clients that keep a daemon busy, and the size of a fault test."""

import os
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

from .wire import client_hello, read_exactly, read_head, read_to_end

HELLO = client_hello("origin.test")


def size(usual, soak):
    return soak if os.environ.get("SBX_SOAK") else usual


class Client:
    """One sandbox, reached by its source address. Each method gives the status of its CONNECT."""

    def __init__(self, sbx, name="default", source="127.0.0.1"):
        self.sbx, self.name, self.source = sbx, name, source
        if name != "default":
            sbx("create", name, "--source", source)

    def dial(self):
        return socket.create_connection(("127.0.0.1", self.sbx.port), 60, (self.source, 0))

    def open(self, target):
        sock = self.dial()
        try:
            sock.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
            if not (head := read_head(sock)):
                raise ConnectionError("closed with no answer")
        except OSError:
            sock.close()
            raise
        return sock, int(head.split()[1])

    def hold(self, port):
        """A tunnel to an echoing origin that has carried the start of a TLS handshake both ways, or None."""
        sock, status = self.open(f"origin.test:{port}")
        if status == 200:
            sock.sendall(HELLO)
            if read_exactly(sock, len(HELLO)) == HELLO:
                return sock, status
        sock.close()
        if status == 200:
            raise ConnectionError("the tunnel was cut")
        return None, status

    def use(self, port):
        sock, status = self.hold(port)
        if sock:
            sock.close()
        return status

    def ask(self, target):
        sock, status = self.open(target)
        with sock:
            if status != 200:
                read_to_end(sock)
        return status


class Load:
    """Threads that each call `work()` again and again. `done` holds the time and result of every call that ended."""

    def __init__(self, *works):
        self.done = []
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(work,)) for work in works]
        for thread in self._threads:
            thread.start()

    def _run(self, work):
        while not self._stopping.wait(0.001):
            with suppress(OSError):
                result = work()
                self.done.append((time.time(), result))

    def results(self, until=float("inf")):
        return Counter(result for moment, result in self.done if moment < until)

    def close(self):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
