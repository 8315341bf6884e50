"""The daemon's memory while it holds large uploads to sign them again, and afterwards."""

import subprocess
import time

from rig import program
from rows import Row

MIB = 1 << 20
# For each: how many uploads go at once, their size in MiB, and curl's flag for the protocol.
WAYS = {
    "four of 60 MiB, HTTP/1.1": (4, 60, "--http1.1"),
    "four of 60 MiB, HTTP/2": (4, 60, "--http2"),
    "12 of 20 MiB, HTTP/2": (12, 20, "--http2"),
}
ROUNDS = 2


def held_bodies(rig):
    for way, (count, size, protocol) in WAYS.items():
        server = rig.sbx(aws=True)
        _upload(rig, server, 1, 1 << 10, protocol)
        before = server.resident_mb()
        peak = max(_upload(rig, server, count, size * MIB, protocol) for _ in range(ROUNDS))
        time.sleep(1)
        yield Row(f"Growth, signed uploads: {way}", "MiB", {"sbx": (peak - before) * 1e6 / MIB}, 288)
        yield Row(f"Kept a second later: {way}", "MiB", {"sbx": (server.resident_mb() - before) * 1e6 / MIB}, 30)


def _upload(rig, server, count, size, protocol):
    """The most megabytes that the daemon had while the uploads ran."""
    with open(body := rig.folder / "body", "wb") as sparse:
        sparse.truncate(size)
    env = server.variables
    command = [program("curl"), "-sSf", protocol, "--noproxy", "", "-x", server.url, "--cacert", env["SSL_CERT_FILE"]]
    command += ["--aws-sigv4", "aws:amz:us-east-1:lambda", "--data-binary", f"@{body}", "-H", "Content-Type: app/zip"]
    command += [
        "-u",
        f"{env['AWS_ACCESS_KEY_ID']}:{env['AWS_SECRET_ACCESS_KEY']}",
    ]
    clients = [subprocess.Popen([*command, f"{rig.https}/2015-03-31/functions"]) for _ in range(count)]
    assert [client.wait() for client in clients] == [0] * count
    return server.peak_mb()
