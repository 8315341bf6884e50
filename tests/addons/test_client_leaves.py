"""However a client leaves, the sockets that were opened for it close, and the daemon's count is right."""

import random
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from h2.errors import ErrorCodes
from h2.exceptions import StreamClosedError

from support.boxes import Box
from support.h2_peer import NO_LAST_STREAM, H2Peer, ScriptedOrigin
from support.load import size
from support.origins import NAMES, TcpOrigin
from support.programs import BIN
from support.real_origins import Nginx, NodeOrigin, free_port, is_listening, sockets_of
from support.waiting import eventually
from support.wire import client_hello, read_exactly, read_head

CURL_TIMED_OUT = 28

pytestmark = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")


class Daemon:
    """The shared daemon, as seen by one sandbox whose connections are decrypted."""

    def __init__(self, box):
        self.box = box
        box.key_for("origin.test")
        self._before = self.sockets()

    def sockets(self):
        return sockets_of(self.box.sbx.daemon.pid)

    def count(self):
        return self.box.sbx.json("daemon", "status")["connections"].get(self.box.name, 0)

    def wait_until_idle(self, seconds=10):
        """The limit is below those of a dial and a handshake, so that their timeouts cannot pass the test."""
        eventually(lambda: self.sockets() <= self._before, seconds)
        # A socket that closes by itself, once its last bytes have left, is counted until the daemon's next sweep.
        eventually(lambda: self.count() == 0, seconds)


class EndlessOrigin(ScriptedOrigin):
    """An HTTP/2 origin that ends no stream and no connection. It always reads, so it sees each one that is closed."""

    def __init__(self, authority):
        self.open_peers = set()
        super().__init__(authority)

    def apply_all(self, peer):
        self.open_peers.add(peer)
        peer.sock.settimeout(0.03)
        begun = set()
        try:
            while not peer.is_closed:
                with suppress(TimeoutError):
                    peer.until(lambda: peer.is_closed or len(peer.messages) > len(begun))
                for stream, request in peer.messages.items():
                    if request.reset is None:
                        with suppress(StreamClosedError):
                            self._go_on(peer, stream, request[":path"], is_new=stream not in begun)
                    begun.add(stream)
        finally:
            self.open_peers.remove(peer)

    def _go_on(self, peer, stream, path, *, is_new):
        if is_new and path != "/stall":
            peer.h2.send_headers(stream, [(":status", "200")])
        if is_new and path.endswith("?goaway"):
            peer.goaway(NO_LAST_STREAM)
        if path.startswith("/events"):
            peer.h2.send_data(stream, b"data: tick\n")


@pytest.fixture
def daemon(box):
    return Daemon(box)


@pytest.fixture
def node(closing, authority, tmp_path):
    return closing(NodeOrigin(tmp_path, authority))


@pytest.fixture
def nginx(closing, authority, tmp_path):
    server = closing(Nginx(tmp_path, authority, requests_per_connection=3))
    (server.root / "small").write_text("hello")
    with (server.root / "flood").open("w") as sparse:
        sparse.truncate(1 << 30)
    return server


@pytest.fixture
def deaf(closing, authority):
    """Makes an origin that reads nothing, either at all or after its handshake."""
    over = threading.Event()
    yield lambda *, tls: closing(TcpOrigin(lambda _: over.wait(), authority.server_context(*NAMES) if tls else None))
    over.set()


@pytest.fixture
def unanswered_port():
    """A port whose queue of connections is full, so that a dial hangs."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server, socket.create_connection(server.getsockname()):
        yield server.getsockname()[1]


def leave(sock, how):
    if how == "reset":
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def start_dial(box, port):
    """A socket that has sent its CONNECT, and has not waited for the answer."""
    sock = box.sbx.connect()
    login = "".join(f"{name}: {value}\r\n" for name, value in box._login().items())
    sock.sendall(f"CONNECT origin.test:{port} HTTP/1.1\r\n{login}\r\n".encode())
    return sock


def fill(sock):
    """Send until every buffer on the way is full."""
    sock.settimeout(0.3)
    with suppress(TimeoutError):
        while True:
            sock.sendall(bytes(1 << 16))


def test_seeded_departures_end_with_the_sockets_that_the_daemon_began_with(
    box, daemon, nginx, deaf, unanswered_port, closing, authority
):
    """Node is not among the origins, as its HTTP/2 server can corrupt its own heap under this many resets."""
    silent, not_reading, endless = deaf(tls=False), deaf(tls=True), closing(EndlessOrigin(authority))
    served = {endless: ["/events", "/events?goaway", "/quiet", "/stall"], nginx: ["/flood", "/small", "/stall"]}
    nginx_began_with = sockets_of(nginx._process.pid)

    def mid_dial(chance):
        sock = start_dial(box, unanswered_port)
        threading.Event().wait(chance.random() / 20)
        return sock

    def mid_handshake(chance):
        origin, length = chance.choice([(silent, None), (nginx, None), (nginx, 20), (nginx, 0)])
        sock = box.tunnel(origin.port)
        sock.sendall(client_hello("origin.test")[:length])
        return sock

    def mid_upload(chance):
        sock = box.tls(not_reading.port)
        sock.sendall(b"PUT / HTTP/1.1\r\nHost: origin.test\r\nContent-Length: 999999999\r\n\r\n")
        if chance.random() < 0.5:
            fill(sock)
            # A FIN would wait behind the bytes that are still in this socket.
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return sock

    def mid_streams(chance):
        origin = chance.choice(list(served))
        client = H2Peer(box.tls(origin.port, "h2"))
        paths = chance.choices(served[origin], k=4)
        streams = [client.request(path, bytes(60_000) if path == "/stall" else None, end=False) for path in paths]
        if chance.random() < 0.7:
            client.head(client.request(served[origin][0]))
        for stream in streams:
            if chance.random() < 0.5 and not client.messages[stream].ended and client.messages[stream].reset is None:
                client.h2.reset_stream(stream, ErrorCodes.CANCEL)
        client.flush()
        if chance.random() < 0.3:
            client.goaway(0, chance.choice([0, ErrorCodes.INTERNAL_ERROR]))
        return client.sock

    def visit(seed):
        chance = random.Random(seed)
        leave(
            chance.choice([mid_dial, mid_handshake, mid_upload, *[mid_streams] * 3])(chance),
            ["close", "reset"][seed % 2],
        )

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(visit, range(size(60, 2000))))
    daemon.wait_until_idle()
    assert endless.connections
    eventually(lambda: ("GET", "/flood", "200", "-") in nginx.served())
    eventually(lambda: not endless.open_peers and sockets_of(nginx._process.pid) <= nginx_began_with)


def test_a_slow_origin_gets_all_that_a_client_sent_before_it_left(box, daemon, closing, authority):
    body, received = bytes(5 << 20), []

    def read_slowly(sock):
        # If the kernel grew this buffer to megabytes, it would take nothing more for seconds at a time.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        read_head(sock)
        # For longer than an origin that took nothing would be waited for.
        pieces = [read_exactly(sock, 1 << 14) for _ in range(50) if not threading.Event().wait(0.07)]
        received.append(b"".join(pieces) + read_exactly(sock, len(body) - (50 << 14)))

    with box.tls(closing(TcpOrigin(read_slowly, authority.server_context(*NAMES))).port) as sock:
        sock.sendall(b"PUT / HTTP/1.1\r\nHost: origin.test\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        # Closing would reset the connection, over the session tickets that were never read.
        sock.shutdown(socket.SHUT_WR)
        assert len(eventually(lambda: received)[0]) == len(body)
    daemon.wait_until_idle()


def test_curls_that_time_out_or_are_killed_leave_nothing(box, daemon, node):
    command = ["curl", "-sNZ", "--http2", "-m", "2", node.url("/events?{1,2,3}")]
    quiet = {"env": {**box.sbx.env, **box.env}, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    curls = [subprocess.Popen(command, **quiet) for _ in range(30)]
    eventually(lambda: len(node.said("open")) >= 20)
    for curl in curls[::3]:
        curl.kill()
    for curl in curls:
        curl.wait()
    daemon.wait_until_idle()
    eventually(lambda: node.open_connections() == 0)


def test_a_request_that_is_reset_in_the_same_write_is_not_left_running(box, daemon, node):
    with H2Peer(box.tls(node.port, "h2")) as client:
        head = [(":method", "GET"), (":scheme", "https"), (":authority", "origin.test"), (":path", "/events")]
        client.h2.send_headers(1, head, end_stream=True)
        client.h2.reset_stream(1, ErrorCodes.CANCEL)
        assert client.whole(client.request("/?goaway&delay=100"))[":status"] == "200"
        # Node closes the connection only once it has no stream left.
        eventually(lambda: node.open_connections() == 0)


def test_a_stream_that_the_client_resets_is_reset_at_the_origin(box, daemon, node):
    with H2Peer(box.tls(node.port, "h2")) as client:
        stream = client.request("/events")
        client.head(stream)
        client.h2.reset_stream(stream, ErrorCodes.CANCEL)
        assert client.whole(client.request("/next"))[":status"] == "200"
        eventually(lambda: "/events" in [stream["path"] for stream in node.said("stream-close")])
        assert (daemon.count(), len(node.said("open"))) == (1, 1)
    daemon.wait_until_idle()


def test_a_deny_cuts_an_upload_whose_bytes_the_origin_will_not_take(box, daemon, deaf):
    with box.tls(deaf(tls=True).port) as sock:
        sock.sendall(b"PUT / HTTP/1.1\r\nHost: origin.test\r\nContent-Length: 999999999\r\n\r\n")
        fill(sock)
        assert daemon.count() == 1
        box.rules(deny=["origin.test"])
        daemon.wait_until_idle()


def verdicts(box):
    return [(row["verdict"], row["reason"].partition(":")[0]) for row in box.events(1)]


def test_a_client_that_gives_up_on_a_dial_is_logged_as_unreachable(box, daemon, unanswered_port):
    with start_dial(box, unanswered_port):
        eventually(lambda: daemon.count() == 1)
    daemon.wait_until_idle()
    assert verdicts(box) == [("allow", "unreachable")]


def test_a_client_that_gives_up_on_a_handshake_is_logged_as_unreachable(box, daemon, closing):
    greeted = threading.Event()

    def say_nothing(sock):
        while sock.recv(1 << 16):
            greeted.set()

    with box.tunnel(closing(TcpOrigin(say_nothing)).port) as sock:
        sock.sendall(client_hello("origin.test"))
        eventually(greeted.is_set)
    daemon.wait_until_idle()
    assert verdicts(box) == [("allow", "unreachable")]


def test_a_client_is_counted_and_served_until_it_has_read_its_last_response(box, daemon, tls_origin):
    body = random.Random(1).randbytes(6 << 20)
    tls_origin.routes["/"] = lambda handler: handler.reply(body, Connection="close")
    with box.tls(tls_origin.port) as sock, sock.makefile("rb") as incoming:
        sock.sendall(b"GET / HTTP/1.1\r\nHost: origin.test\r\n\r\n")
        assert (incoming.readline(), daemon.count()) == (b"HTTP/1.1 200 OK\r\n", 1)
        assert incoming.read().endswith(body)
    daemon.wait_until_idle()


def test_in_a_users_own_mitmdump_too_a_goaway_loses_nothing_and_no_socket_is_left(sbx, node, authority):
    sbx.port = free_port()
    box = Box(sbx, "box")
    box.allow("localhost")
    box.key_for("localhost")
    box.env["https_proxy"] = f"{box.env['HTTPS_PROXY'].partition('@')[0]}@127.0.0.1:{sbx.port}"
    script = sbx("daemon", "script").stdout.strip()
    command = [BIN / "mitmdump", "-q", "--listen-host", "127.0.0.1", "-p", str(sbx.port), "-s", script]
    sbx.daemon = subprocess.Popen(command, env={**sbx.env, "SSL_CERT_FILE": authority.file})
    eventually(lambda: is_listening(sbx.port), 60)
    before, url = sockets_of(sbx.daemon.pid), f"https://localhost:{node.port}"
    done = box.curl("-Z", "-d", "x", "-w", "%{http_code}\n", f"{url}/[1-12]?goaway&delay=20")
    assert (done.stdout.split().count("200"), len(node.said("applied"))) == (12, 12), done.stderr
    assert box.curl("-NZ", "-m", "0.5", f"{url}/events?{{1,2,3}}").returncode == CURL_TIMED_OUT
    eventually(lambda: sockets_of(sbx.daemon.pid) <= before)
