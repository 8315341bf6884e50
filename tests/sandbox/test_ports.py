"""`sbx run --publish` and `sbx ports`."""

import hashlib
import random
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect

from sbx.policy.errors import SbxError
from sbx.sandbox.ports import Spec
from support.live_runs import UNPRIVILEGED, free_port, is_closed, ordinary_user, running
from support.runs import Box
from support.waiting import eventually

# It answers only once the client has finished sending, so a relay must pass a half-close on.
DIGEST_SERVER = """
import hashlib, socket, sys, threading
def answer(client):
    with client:
        client.sendall(hashlib.sha256(client.makefile("rb").read()).digest())
def serve(server):
    while True:
        threading.Thread(target=answer, args=(server.accept()[0],)).start()
for address, family, port in (("127.0.0.1", socket.AF_INET, 3000), ("::1", socket.AF_INET6, 3006)):
    server = socket.create_server((address, port), family=family)
    threading.Thread(target=serve, args=(server,), daemon=True).start()
"""
WEBSOCKET_SERVER = """
import threading
from websockets.sync.server import serve
def shout(peer):
    peer.send("first")
    for message in peer:
        peer.send(message.upper())
threading.Thread(target=serve(shout, "127.0.0.1", 3000).serve_forever, daemon=True).start()
"""


def serving(box, *options, program=DIGEST_SERVER, **how):
    (box.workspace / "server.py").write_text(
        program + "import os, sys\nprint(flush=True); sys.stdin.read(); os._exit(0)"
    )
    return running(box, *options, script=f"exec {sys.executable} server.py", **how)


def is_served(port, address="127.0.0.1", data=b"x"):
    with socket.create_connection((address, port), timeout=30) as sock:
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        return sock.makefile("rb").read() == hashlib.sha256(data).digest()


def published(box, *options):
    rows = box.sbx.json("ports", box.name, *options)["ports"]
    return [(row["host_ip"], row["host_port"], row["sandbox_port"]) for row in rows]


def test_a_server_on_either_loopback_inside_is_reached_on_the_hosts_loopback_alone(box):
    four, six = free_port(), free_port()
    with serving(box, "--publish", f"{four}:3000", "-p", f"{six}:3006/tcp") as run:
        assert all(is_served(port, address) for port in (four, six) for address in ("127.0.0.1", "::1"))
        assert is_closed(four, "127.0.0.2")
        assert published(box) == [
            ("127.0.0.1", four, 3000),
            ("::1", four, 3000),
            ("127.0.0.1", six, 3006),
            ("::1", six, 3006),
        ]
        assert f"127.0.0.1:{four} leads to port 3000" in run.stderr.readline()
    eventually(lambda: is_closed(four))
    assert published(box) == []


def test_many_large_transfers_arrive_whole_while_the_launcher_is_suspended(box):
    port, chance = free_port(), random.Random(1)
    bodies = [chance.randbytes(chance.randrange(2_000_000)) for _ in range(40)]
    with serving(box, "-p", f"{port}:3000") as run, ThreadPoolExecutor(20) as pool:
        run.send_signal(signal.SIGSTOP)
        assert all(pool.map(lambda body: is_served(port, data=body), bodies))
        run.kill()
    eventually(lambda: is_closed(port))


def test_a_websocket_works(box):
    port = free_port()
    with (
        serving(box, "-p", f"{port}:3000", program=WEBSOCKET_SERVER),
        connect(f"ws://localhost:{port}", proxy=None) as peer,
    ):
        assert peer.recv(30) == "first"
        peer.send("reload")
        assert peer.recv(30) == "RELOAD"


def test_ports_are_published_and_unpublished_during_a_run(box):
    with serving(box):
        assert "No port is published" in box.sbx("ports", box.name).stdout
        ((_, port, _),) = published(box, "--publish", "127.0.0.2::3000")
        assert is_served(port, "127.0.0.2") and is_closed(port)
        assert published(box, "--publish", f"127.0.0.2:{port}:3000") == [("127.0.0.2", port, 3000)]
        with socket.create_connection(("127.0.0.2", port), timeout=30) as held:
            assert "is not published" in box.sbx("ports", box.name, "--unpublish", "1:3000", check=False).stderr
            assert published(box, "--unpublish", "3000") == []
            assert held.recv(1) == b""
        assert is_closed(port, "127.0.0.2")
        published(box, "--publish", f"127.0.0.2:{port}:3006")
        assert is_served(port, "127.0.0.2")


def test_a_port_with_no_server_inside_hangs_up_and_never_leads_to_the_hosts_own(box, origin):
    port = free_port()
    with running(box, "-p", f"{port}:{origin.port}"), socket.create_connection(("127.0.0.1", port), timeout=30) as sock:
        assert sock.recv(1) == b""


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_taken_port_is_named_before_anything_starts(box, address):
    with socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET) as taken:
        port = taken.getsockname()[1]
        done = box("touch ran", "--publish", port, check=False)
    assert (done.returncode, done.stderr.splitlines()[0]) == (1, f"error: localhost:{port} is already in use")
    assert not (box.workspace / "ran").exists() and f"{box.name} " not in box.sbx("ls").stdout


def test_a_port_of_another_sandbox_is_named_and_nothing_is_published(box, tmp_path):
    other, port = Box(box.sbx, f"{box.name}-other", tmp_path / "other"), free_port()
    with running(other, "-p", port), running(box):
        done = box.sbx("ports", box.name, "-p", "0:3000", "-p", port, check=False)
        assert f"already in use, by the sandbox {other.name}" in done.stderr
        assert published(box) == []


@pytest.mark.daemon
def test_an_ordinary_user_publishes_on_every_address_with_a_warning(tmp_path, closing):
    with ordinary_user(tmp_path / "user", closing) as (box, machine):
        with serving(box, "-p", "3000", prefix=machine.prefix(UNPRIVILEGED)):
            assert "other machines can reach 0.0.0.0:8080" in box.sbx("ports", "mine", "-p", "0.0.0.0:8080:3006").stderr
            assert "only root may listen" in box.sbx("ports", "mine", "-p", "80:3000", check=False).stderr
            assert "not an address of this" in box.sbx("ports", "mine", "-p", "192.0.2.1:81:1", check=False).stderr
            with machine.network():
                assert is_served(3000) and is_served(8080, "127.0.0.2")
        assert "is not running" in box.sbx("ports", "mine", "-p", "3000", check=False).stderr


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        (" 3000 ", (None, None, 3000)),
        ("8080:3000/TCP", (None, 8080, 3000)),
        ("0:80", (None, 0, 80)),
        ("LocalHost:8080:3000", (None, 8080, 3000)),
        ("[0:0::1]:8080:3000", ("::1", 8080, 3000)),
        ("0.0.0.0::3000", ("0.0.0.0", 0, 3000)),
    ],
)
def test_the_forms_of_a_port(text, spec):
    assert Spec.parse(text) == spec


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "not a port to publish") for text in ("", "http", "3000-3005", "127.0.0.1:3000", "::1:1:2", "٣")),
        *((text, "between 1 and 65535") for text in ("0", "65536", "65536:1")),
        *((text, "the proxy's own") for text in ("8053:53", "61053", "8080:61080", "61081")),
        ("3000/udp", "only TCP"),
        ("example.test:1:2", "not an IP address"),
    ],
)
def test_a_wrong_port_is_explained(text, cause):
    with pytest.raises(SbxError, match=cause):
        Spec.parse(text)


@given(st.text("0123456789:[]./tcp% -", max_size=24))
def test_any_text_is_a_port_in_range_or_an_error(text):
    try:
        spec = Spec.parse(text)
    except SbxError:
        return
    assert 0 < spec.port < 65536 and 0 <= (spec.host_port or 0) < 65536
