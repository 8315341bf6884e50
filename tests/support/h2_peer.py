"""Either end of an HTTP/2 connection, driven step by step, for what no real server or client does on demand."""

import hashlib
import socket
from collections import defaultdict
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.settings
from hyperframe.frame import GoAwayFrame

from .origins import NAMES, TcpOrigin

NO_LAST_STREAM = 2**31 - 1


def digest(body):
    return f"{hashlib.sha256(body).hexdigest()}\n".encode()


@dataclass
class Message:
    """What has arrived on one stream."""

    fields: list = field(default_factory=list)
    trailers: list = field(default_factory=list)
    body: bytes = b""
    ended: bool = False
    reset: int | None = None

    def __getitem__(self, name):
        return dict(self.fields)[name.encode()].decode()


class H2Peer:
    """It checks what it receives strictly, and sends whatever it is given."""

    def __init__(self, sock, *, client=True, **settings):
        self.sock = sock
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = h2.config.H2Configuration(client, validate_outbound_headers=False, normalize_outbound_headers=False)
        self.h2 = h2.connection.H2Connection(config)
        self.h2.decoder.max_header_list_size = 1 << 20
        for name, value in settings.items():
            setattr(self.h2.local_settings, name, value)
        self.h2.local_settings.acknowledge()
        self.h2.initiate_connection()
        self.messages = defaultdict(Message)
        self.pings_answered = 0
        self.is_closed = False

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.sock.close()

    def flush(self):
        self.sock.sendall(self.h2.data_to_send())

    def until(self, is_done):
        self.flush()
        while not is_done():
            if not (data := self.sock.recv(1 << 16)):
                self.is_closed = True
                if is_done():
                    return
                raise ConnectionError("the proxy closed the connection")
            for event in self.h2.receive_data(data):
                self._note(event)
            self.flush()

    def _note(self, event):
        if isinstance(event, h2.events.RequestReceived | h2.events.ResponseReceived):
            self.messages[event.stream_id].fields = event.headers
        elif isinstance(event, h2.events.TrailersReceived):
            self.messages[event.stream_id].trailers = event.headers
        elif isinstance(event, h2.events.DataReceived):
            self.messages[event.stream_id].body += event.data
            self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            self.messages[event.stream_id].ended = True
        elif isinstance(event, h2.events.StreamReset):
            self.messages[event.stream_id].reset = event.error_code
        elif isinstance(event, h2.events.PingAckReceived):
            self.pings_answered += 1

    def ping(self):
        """Wait until the other end has read all that was sent."""
        wanted = self.pings_answered + 1
        self.h2.ping(bytes(8))
        self.until(lambda: self.pings_answered == wanted)

    def goaway(self, last_stream_id, error_code=0):
        """Written past h2, which would send nothing more after it."""
        self.flush()
        self.sock.sendall(GoAwayFrame(0, last_stream_id, error_code).serialize())

    def send(self, stream, body, *, end=True):
        """Send a body as the windows allow, unless the stream is reset first."""
        body = memoryview(body)
        while body:
            self.until(lambda: self.messages[stream].reset is not None or self.h2.local_flow_control_window(stream) > 0)
            if self.messages[stream].reset is not None:
                return
            size = min(self.h2.local_flow_control_window(stream), self.h2.max_outbound_frame_size)
            self.h2.send_data(stream, bytes(body[:size]))
            body = body[size:]
        if end:
            self.h2.end_stream(stream)
        self.flush()

    def request(self, path="/", body=None, *headers, end=True):
        """Start a GET, or with a body a POST, and give its stream."""
        stream = self.h2.get_next_available_stream_id()
        method = "GET" if body is None else "POST"
        head = [(":method", method), (":scheme", "https"), (":authority", "origin.test"), (":path", path), *headers]
        self.h2.send_headers(stream, head, end_stream=body is None)
        self.flush() if body is None else self.send(stream, body, end=end)
        return stream

    def head(self, stream):
        self.until(lambda: self.messages[stream].fields)
        return self.messages[stream]

    def whole(self, stream):
        message = self.messages[stream]
        self.until(lambda: message.ended or message.reset is not None)
        return message


class ScriptedOrigin(TcpOrigin):
    """Calls the next of `scripts` with each connection's `H2Peer`. Once they are used up, it applies every request."""

    def __init__(self, authority, *scripts, **settings):
        self.context = authority.server_context(*NAMES)
        self.context.set_alpn_protocols(["h2"])
        self.applied = []
        self.closed_by_proxy = 0
        self._scripts, self._settings = list(scripts), settings
        super().__init__(self._speak, self.context)

    def url(self, path="/"):
        return f"https://origin.test:{self.port}{path}"

    def apply(self, peer, stream):
        """Answer with the digest of the request's body."""
        request = peer.whole(stream)
        self.applied.append(request)
        peer.h2.send_headers(stream, [(":status", "200")])
        peer.send(stream, digest(request.body))

    def applied_paths(self):
        return sorted(request[":path"] for request in self.applied)

    def _speak(self, sock):
        peer = H2Peer(sock, client=False, **self._settings)
        (self._scripts.pop(0) if self._scripts else self.apply_all)(peer)
        try:
            peer.until(lambda: peer.is_closed)
        finally:
            self.closed_by_proxy += 1

    def apply_all(self, peer):
        done = set()

        def ready():
            return [stream for stream, request in peer.messages.items() if request.ended and stream not in done]

        while not peer.is_closed:
            peer.until(lambda: ready() or peer.is_closed)
            for stream in ready():
                done.add(stream)
                self.apply(peer, stream)
