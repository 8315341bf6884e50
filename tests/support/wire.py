"""Speaking to the proxy byte by byte."""

import base64
import http.client
import ssl
from contextlib import suppress


def read_head(sock):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := sock.recv(1)):
        head += byte
    return head


def read_exactly(sock, size):
    data = bytearray()
    while len(data) < size and (more := sock.recv(size - len(data))):
        data += more
    return bytes(data)


def read_to_end(sock):
    data = bytearray()
    with suppress(ConnectionError, ssl.SSLError):
        while more := sock.recv(1 << 16):
            data += more
    return bytes(data)


def ask(sock, request):
    """Send a request, and give the status and body of the answer."""
    sock.sendall(request.encode() if isinstance(request, str) else request)
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response.status, response.read().decode()


def get(target, host, extra=""):
    return f"GET {target} HTTP/1.1\r\nHost: {host}\r\n{extra}\r\n"


def basic(url):
    return f"Proxy-Authorization: Basic {base64.b64encode(url.split('//')[1].split('@')[0].encode()).decode()}\r\n"


def connect(sbx, target, extra=""):
    """Send a CONNECT, and give the socket and the status."""
    sock = sbx.connect()
    sock.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{extra}\r\n".encode())
    return sock, int(read_head(sock).split()[1])


def tunnel(sbx, target, extra=""):
    sock, status = connect(sbx, target, extra)
    assert status == 200, read_to_end(sock)
    return sock


def client_hello(server_name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=server_name).do_handshake()
    return outgoing.read()


def in_records(hello, size):
    """The same ClientHello, cut into TLS records of `size` bytes."""
    parts = [hello[start : start + size] for start in range(5, len(hello), size)]
    return b"".join(hello[:3] + len(part).to_bytes(2) + part for part in parts)
