"""One sandbox that asks for too much."""

import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from sbx.store.log.writer import FURTHER, MAX_COUNTERS, MAX_EVENTS, MAX_PENDING
from support.load import Client, Load, size


def test_a_flood_of_connections_meets_its_own_limit_and_nobody_elses(sbx, client, path_flags, mirror, forbidden):
    greedy, limit = Client(sbx, "greedy", "127.0.0.2"), size(256, 8192)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    sbx.start(*path_flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)))
    share = sbx.json("daemon", "status")["connection_limit"]
    with ExitStack() as stack:
        for _ in range(share):
            stack.enter_context(greedy.hold(mirror.port)[0])
        assert {greedy.use(mirror.port) for _ in range(20)} == {429}
        for _ in range(limit):
            stack.enter_context(greedy.dial()).sendall(b"CONN")
        assert (client.use(mirror.port), client.use(forbidden.port)) == (200, 403)
    assert sbx.logged("blocked", rule="connection-limit", sandbox_id="greedy", count=20)


def test_a_flood_of_denied_names_is_bounded_and_pushes_out_nobody(sbx, client, resolver, mirror, forbidden):
    noisy, names = Client(sbx, "noisy", "127.0.0.2"), size(MAX_COUNTERS + 1000, 1_000_000)
    sbx.start()
    assert client.ask("first.test:443") == 403
    with closing(Load(lambda: client.use(mirror.port))) as quiet, ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda first: {noisy.ask(f"h{n}.test:443") for n in range(first, names, 4)}, range(4))
        assert set().union(*parts) == {403}
    assert (set(quiet.results()), sbx.json("daemon", "status")["log_lost"]) == ({200}, 0)
    sbx.stop()
    rows = sbx.rows("blocked", sandbox_id="noisy")
    assert sum(row["count"] for row in rows) == names
    assert FURTHER in {row["host"] for row in rows}
    assert len(rows) <= MAX_COUNTERS + 201
    assert sbx.logged("blocked", sandbox_id="default", host="first.test:443")
    assert sbx.logged("allowed", sandbox_id="default", count=len(quiet.done))
    assert sbx("policy", "log", "noisy", "--events").stdout.count("\n") <= MAX_EVENTS + 200
    assert len(sbx.json("policy", "approval", "ls")["approvals"]) == MAX_PENDING + 1
    assert (sbx.home / "log.db").stat().st_size < 150e6
    assert set(resolver.asked) == {"origin.test"}
