"""Origins that remember all that reached them."""

import socket
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

# The names in a TLS origin's certificate. The test resolver gives 127.0.0.1 for every name under .test.
NAMES = ("origin.test", "other.test", "*.origin.test", "*.example.test", "localhost", "127.0.0.1", "::1")


class Seen(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes


class TcpOrigin(socketserver.ThreadingTCPServer):
    """Calls `serve(sock)` on a thread for each connection, after the TLS handshake if there is a `context`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, serve, context=None, host="127.0.0.1", port=0):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), None)
        self.port = self.server_address[1]
        self.connections = 0
        self._serve, self._context = serve, context
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def finish_request(self, request, client_address):
        with (
            suppress(OSError),
            self._context.wrap_socket(request, server_side=True) if self._context else request as sock,
        ):
            self._serve(sock)

    def close(self):
        self.shutdown()
        self.server_close()


class HttpOrigin(TcpOrigin):
    """Answers `hello` to everything but the paths in `routes`, each a function of the request handler."""

    def __init__(self, context=None, host="127.0.0.1", port=0):
        self.requests = []
        self.routes = {}
        self.scheme = "https" if context else "http"
        super().__init__(lambda sock: _Handler(sock, ("", 0), self), context, host, port)

    def url(self, path="/", host="origin.test"):
        return f"{self.scheme}://{host}:{self.port}{path}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._answer

    def _answer(self):
        self.body = b"".join(self.body_parts())
        self.server.requests.append(Seen(self.command, self.requestline.split()[1], self.headers, self.body))
        self.server.routes.get(self.path.partition("?")[0], lambda handler: handler.reply(b"hello"))(self)

    def body_parts(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline().split(b";")[0].strip() or b"0", 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def echo(sock):
    while data := sock.recv(65536):
        sock.sendall(data)
