"""The proxy beside Squid and stock mitmproxy. Rounds are interleaved, and each figure is a median."""

import re
import resource
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack
from functools import partial

from rig import GIB, program
from rounds import medians

ROUNDS = 5
IDLE_TUNNELS = 5000
SLOW_READER = "100M"


def hey(server, url, count, *flags):
    """Requests a second, once every request is known to have succeeded."""
    command = [program("hey"), "-n", str(count), "-c", "32", "-x", server.url, *flags, url]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(rf"\[200\]\s+{count} responses", report), report
    return float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])


def curl(rig, server, url, *flags, ca=None):
    command = [program("curl"), "-sSf", "--noproxy", "", "-x", server.url, "--cacert", ca or rig.ca, *flags]
    return subprocess.Popen([*command, "-o", "/dev/null", "-w", "%{size_download}", url], stdout=subprocess.PIPE)


def cpu_for(server, work):
    before = server.cpu_seconds()
    work(server)
    # Logs are written a moment later, and that counts too.
    time.sleep(0.5)
    return server.cpu_seconds() - before


def interleaved(servers, measure):
    return medians({name: partial(measure, server) for name, server in servers.items()}, ROUNDS)


def tunnels(rig):
    servers = {"sbx": rig.sbx(), "Squid": rig.squid(), "mitmproxy": rig.mitmproxy(decrypt=False)}
    small = f"{rig.https}/small"

    def download(server):
        assert int(curl(rig, server, f"{rig.https}/large", "--http1.1").communicate()[0]) == GIB

    return {
        "gibibyte": interleaved(servers, lambda s: cpu_for(s, download)),
        "request": interleaved(servers, lambda s: cpu_for(s, lambda s: hey(s, small, 32000)) / 32000 * 1e6),
        "tunnel": interleaved(servers, lambda s: cpu_for(s, lambda s: hey(s, small, 1600, "-disable-keepalive")) / 1.6),
    }


def requests(rig):
    servers = {"sbx": rig.sbx(decrypt=True), "mitmproxy": rig.mitmproxy(decrypt=True)}

    def decrypted(server):
        key = server.variables["KEY"] if server is servers["sbx"] else "placeholder"
        return hey(server, f"{rig.https}/small", 3200, "-H", f"Authorization: Bearer {key}")

    return {
        "decrypted": interleaved(servers, decrypted),
        "plain": interleaved(servers, lambda server: hey(server, f"{rig.http}/small", 3200)),
    }


def idle_memory(rig):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server, context = rig.sbx(), ssl.create_default_context(cafile=rig.ca)
    with ExitStack() as stack:
        for _ in range(IDLE_TUNNELS):
            sock = socket.create_connection(("127.0.0.1", server.port))
            sock.sendall(f"CONNECT localhost:{rig.tls_port} HTTP/1.1\r\n\r\n".encode())
            assert sock.recv(100).startswith(b"HTTP/1.1 200")
            stack.enter_context(context.wrap_socket(sock, server_hostname="localhost"))
        time.sleep(1)
        return server.resident_mb()


def slow_reader_growth(rig):
    """Megabytes that the daemon grows by, at its peak, while 2 GiB go to a reader that is slower than the origin."""
    tunnelling, decrypting = rig.sbx(), rig.sbx(decrypt=True)
    our_ca = decrypting.variables["SSL_CERT_FILE"]
    ways = {
        "tunnel": (tunnelling, rig.https, "--http1.1", None),
        "plain HTTP": (tunnelling, rig.http, "--http1.1", None),
        "decrypted HTTP/1.1": (decrypting, rig.https, "--http1.1", our_ca),
        "decrypted HTTP/2": (decrypting, rig.https, "--http2", our_ca),
    }
    growth = {}
    for name, (server, origin, version, ca) in ways.items():
        curl(rig, server, f"{origin}/small", version, ca=ca).communicate()
        before = peak = server.resident_mb()
        reader = curl(rig, server, f"{origin}/huge", version, "--limit-rate", SLOW_READER, ca=ca)
        while reader.poll() is None:
            peak = max(peak, server.resident_mb())
            time.sleep(0.25)
        assert int(reader.stdout.read()) == 2 * GIB
        growth[name] = peak - before
    return growth
