"""Editors, resolvers, origins and clients that misbehave."""

import os
import resource
import socket
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from support.load import HELLO, Client, Load, size
from support.origins import TcpOrigin
from support.waiting import eventually
from support.wire import ask, get, read_exactly, read_to_end


def descriptors(sbx):
    return len(os.listdir(f"/proc/{sbx.daemon.pid}/fd"))


@pytest.mark.parametrize("text", [b"[[network]\n", b"\xff\xfe\x00", b'[[network]]\ndecison = "allow"\n'])
def test_a_broken_edit_keeps_the_last_good_policy_and_with_none_refuses_all(sbx, client, mirror, text):
    path = sbx.write_policy("more", deny=["bad.origin.test"])
    sbx.start()
    held, _ = client.hold(mirror.port)
    good = path.read_bytes()
    path.write_bytes(text)
    assert (client.use(mirror.port), client.ask(f"bad.origin.test:{mirror.port}")) == (200, 403)
    assert str(path) in sbx.json("daemon", "status")["policy_errors"][0]
    held.sendall(b"still open")
    assert read_exactly(held, 10) == b"still open"
    sbx.stop()
    sbx.start()
    assert client.use(mirror.port) == 403
    assert str(path) in sbx.logged("blocked", rule="policy-error")["reason"]
    path.write_bytes(good)
    assert (client.use(mirror.port), client.ask(f"bad.origin.test:{mirror.port}")) == (200, 403)


def test_broken_settings_keep_their_last_good_values_and_are_shown(sbx, client, mirror):
    assert Client(sbx.start()).use(mirror.port) == 200
    (sbx.home / "settings.toml").write_text("[wire")
    assert "settings.toml:1" in sbx.json("daemon", "status")["policy_errors"][0]
    eventually(lambda: "settings.toml:1" in sbx.output())
    assert client.use(mirror.port) == 200


@pytest.mark.parametrize("moves_it_aside", [False, True], ids=["in-place", "as-vim"])
def test_a_deny_holds_while_an_editor_saves_its_file(sbx, client, mirror, moves_it_aside):
    path = sbx.write_policy("more", deny=["bad.origin.test"])
    text = path.read_text()
    sbx.start()
    with closing(Load(lambda: client.ask(f"bad.origin.test:{mirror.port}"))) as load:
        for _ in range(size(30, 1000)):
            if moves_it_aside:
                path.rename(path.with_suffix(".toml~"))
                time.sleep(0.002)
            with open(path, "w") as file:
                time.sleep(0.002)
                file.write(text)
            time.sleep(0.03)
    assert (set(load.results()), mirror.connections) == ({403}, 0)


def test_a_lost_dns_question_is_asked_again(sbx, client, resolver, mirror):
    resolver.records["origin.test"] = None
    sbx.start()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.use, mirror.port)
        eventually(lambda: resolver.asked)
        del resolver.records["origin.test"]
        assert waiting.result() == 200


def test_a_resolver_that_hangs_stalls_only_those_who_ask_it(sbx, client, path_flags, resolver, mirror, forbidden):
    stuck = Client(sbx, "stuck", "127.0.0.2")
    names = [f"h{number}.origin.test" for number in range(size(80, 500))]
    resolver.records |= dict.fromkeys(names)
    sbx.start(*path_flags)
    with ThreadPoolExecutor(len(names)) as pool:
        waiting = [pool.submit(stuck.ask, f"{name}:{mirror.port}") for name in names]
        eventually(lambda: len(set(resolver.asked)) >= 60)
        assert (client.use(mirror.port), client.use(forbidden.port)) == (200, 403)
        assert not all(future.done() for future in waiting)
        assert {future.result() for future in waiting} == {502}
    assert "lookup of" in sbx.logged("allowed", sandbox_id="stuck")["reason"]
    assert stuck.use(mirror.port) == 200


def reset(sock):
    sock.recv(1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def test_origins_that_reset_end_their_own_connections_and_leak_nothing(sbx, client, path_flags, closing, mirror):
    origin = closing(TcpOrigin(reset))
    sbx.start(*path_flags)
    client.use(mirror.port)
    sbx.logged("allowed")
    before, target = descriptors(sbx), f"origin.test:{origin.port}"
    for _ in range(size(20, 3000)):
        with client.open(target)[0] as sock:
            sock.sendall(HELLO)
            assert read_to_end(sock) == b""
        with client.dial() as sock:
            assert ask(sock, get(f"http://{target}/", target))[0] == 502
    eventually(lambda: descriptors(sbx) <= before and sbx.json("daemon", "status")["connections"] == {})
    assert client.use(mirror.port) == 200


def test_origins_that_stall_hold_back_only_their_own_senders(sbx, client, path_flags, closing, mirror):
    over = threading.Event()
    origin = closing(TcpOrigin(lambda sock: over.wait()))
    target = f"origin.test:{origin.port}"
    upload = f"POST http://{target}/ HTTP/1.1\r\nHost: {target}\r\nContent-Length: {1 << 40}\r\n\r\n".encode()
    sbx.start(*path_flags)
    with ExitStack() as stack:
        stack.callback(over.set)
        for sock, start in [(client.open(target)[0], HELLO), (client.dial(), upload)]:
            stack.enter_context(sock).sendall(start)
            sock.settimeout(1)
            with pytest.raises(TimeoutError):
                for _ in range(64):
                    sock.sendall(bytes(1 << 20))
        for _ in range(size(20, 1000)):
            stack.enter_context(client.open(target)[0]).sendall(HELLO)
        assert client.use(mirror.port) == 200
    eventually(lambda: sbx.json("daemon", "status")["connections"] == {})


def test_a_tunnel_that_its_client_left_is_freed_unless_the_origin_is_sending(sbx, client, path_flags, closing):
    over = threading.Event()

    def drip(sock):
        for _ in range(20):
            time.sleep(0.2)
            sock.sendall(b".")
        over.wait()

    origin = closing(TcpOrigin(drip))
    script = "from sbx.egress import gate; gate.HALF_CLOSED_SECONDS = 2.5; from sbx.cli.main import main; main()"
    sbx.start(*path_flags, program=[sys.executable, "-c", script])
    with client.open(f"origin.test:{origin.port}")[0] as sock:
        sock.sendall(HELLO)
        sock.shutdown(socket.SHUT_WR)
        assert read_to_end(sock) == b"." * 20
    eventually(lambda: sbx.json("daemon", "status")["connections"] == {})
    over.set()


def test_clients_that_send_nothing_or_half_a_request_keep_nobody_out(sbx, client, path_flags, mirror, forbidden):
    limit = size(256, 4096)
    sbx.start(*path_flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)))
    with ExitStack() as stack:
        crowd = [stack.enter_context(client.dial()) for _ in range(2 * limit)]
        for sock in crowd[::2]:
            with suppress(ConnectionError):
                sock.sendall(b"CONNECT origin.te")
        assert (client.use(mirror.port), client.use(forbidden.port)) == (200, 403)
        assert read_to_end(crowd[0]) == b""


def test_with_no_descriptors_left_nothing_passes_unjudged_and_it_recovers(sbx, client, path_flags, mirror, forbidden):
    sbx.start(*path_flags)
    held, _ = client.hold(mirror.port)
    sbx.logged("allowed")
    limits = resource.prlimit(sbx.daemon.pid, resource.RLIMIT_NOFILE)
    # With each further descriptor, a connection gets one step further before it fails.
    for spare in range(4):
        resource.prlimit(sbx.daemon.pid, resource.RLIMIT_NOFILE, (descriptors(sbx) + spare, limits[1]))
        sbx.write_policy("more", deny=[f"h{spare}.origin.test"])
        with ExitStack() as stack:
            targets = [f"origin.test:{mirror.port}", f"origin.test:{forbidden.port}", f"h{spare}.origin.test:1"]
            waiting = [stack.enter_context(client.dial()) for _ in targets]
            for sock, target in zip(waiting, targets, strict=True):
                sock.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
            held.sendall(b"still open")
            assert read_exactly(held, 10) == b"still open"
            time.sleep(0.4)
            resource.prlimit(sbx.daemon.pid, resource.RLIMIT_NOFILE, limits)
            assert not any(b" 200 " in read_to_end(sock) for sock in waiting[1:])
        assert (client.use(mirror.port), client.ask(f"h{spare}.origin.test:{mirror.port}")) == (200, 403)
    assert sbx.json("daemon", "status")["policy_errors"] == []
