"""The part of a kubelet that the API server calls for logs, exec and port-forward. A real one needs containers.

Every session echoes what it is sent in upper case. Only the Python client's port-forward does not arrive as SPDY.
"""

import base64
import hashlib
import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

_SUCCESS = json.dumps({"metadata": {}, "status": "Success"}).encode()
_SYN_STREAM, _SYN_REPLY, _PING, _FIN = 1, 2, 6, 1


class Kubelet:
    """A node of `cluster` with this name. `paths` lists what the API server asked for."""

    def __init__(self, cluster, name):
        self.name, self.paths, self._cluster = name, [], cluster
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.paths = self.paths
        context = cluster.authority.server_context("127.0.0.1")
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
        }
        cluster.create("nodes", "", name, status=status)

    def run_pod(self, namespace, name):
        path = self._cluster.pod(namespace, name, self.name)
        self._cluster.send("PATCH", f"{path}/status", {"status": {"phase": "Running"}})
        return path

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.paths.append(self.path)
        self.close_connection = True
        url, upgrade = urlsplit(self.path), self.headers.get("Upgrade", "").lower()
        is_exec = url.path.startswith("/exec/")
        if upgrade == "websocket":
            self._forward_websocket(int(parse_qs(url.query)["port"][0]))
        elif upgrade:
            self._spdy(is_exec)
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nstarted\n")

    do_POST = do_GET

    def _switch(self, **headers):
        lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n{lines}\r\n".encode())

    def _forward_websocket(self, port):
        """A message's first byte is its channel. Each of the port's two channels begins with the port's number."""
        digest = hashlib.sha1(f"{self.headers['Sec-WebSocket-Key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode())
        accept = base64.b64encode(digest.digest()).decode()
        self._switch(Upgrade="websocket", Sec_WebSocket_Accept=accept, Sec_WebSocket_Protocol="v4.channel.k8s.io")

        def send(channel, data):
            self.wfile.write(bytes([0x82, len(data) + 1, channel]) + data)

        for channel in (0, 1):
            send(channel, struct.pack("<H", port))
        _, size = self.rfile.read(2)
        mask, masked = self.rfile.read(4), self.rfile.read(size & 0x7F)
        send(0, bytes(byte ^ mask[place % 4] for place, byte in enumerate(masked))[1:].upper())
        self.rfile.read(2)

    def _spdy(self, is_exec):
        """Streams open in a fixed order, so their headers need not be read: the outcome, the input, any outputs."""
        self._switch(
            Upgrade="SPDY/3.1", X_Stream_Protocol_Version="v4.channel.k8s.io" if is_exec else "portforward.k8s.io"
        )
        compressor, streams = zlib.compressobj(), []

        def send(first_word, flags, data):
            self.wfile.write(struct.pack("!II", first_word, flags << 24 | len(data)) + data)

        while len(head := self.rfile.read(8)) == 8:
            first_word, second = struct.unpack("!II", head)
            data = self.rfile.read(second & 0xFFFFFF)
            if first_word == 0x80030000 | _SYN_STREAM:
                streams.append(int.from_bytes(data[:4]))
                no_headers = compressor.compress(bytes(4)) + compressor.flush(zlib.Z_SYNC_FLUSH)
                send(0x80030000 | _SYN_REPLY, 0, data[:4] + no_headers)
            elif first_word == 0x80030000 | _PING:
                send(first_word, 0, data)
            elif first_word in streams[1:2] and not is_exec and data:
                send(first_word, 0, data.upper())
            elif first_word in streams[1:2] and data:
                for stream, answer in zip(streams[::-1], (b"", data.upper(), b"", _SUCCESS), strict=True):
                    send(stream, _FIN, answer)
