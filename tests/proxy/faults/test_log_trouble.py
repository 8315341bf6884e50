"""A log that is crowded, locked, damaged or out of room."""

import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from sbx.store.log.recorder import MAX_WAITING
from support.load import HELLO, Client, Load, size
from support.programs import BIN, Sbx
from support.waiting import eventually


def guarded(sbx, text):
    return sbx.run(BIN / "safebox", "run", text, check=False).returncode


def total(sbx, section, kind):
    return sum(row["count"] for row in sbx.rows(section, type=kind))


def test_twenty_guards_and_the_daemon_write_at_once_and_the_counts_are_exact(sbx, client, mirror, forbidden):
    sbx("policy", "deny", "command", "echo stop")
    sbx.start()
    each = size(2, 100)
    with closing(Load(lambda: client.use(mirror.port), lambda: client.use(forbidden.port))) as load:
        with ThreadPoolExecutor(20) as guards:
            statuses = list(guards.map(lambda text: guarded(sbx, text), ["echo go", "echo stop"] * 10 * each))
        assert statuses.count(0) == 10 * each
    assert sbx.json("daemon", "status")["log_lost"] == 0
    sbx.stop()
    assert (total(sbx, "allowed", "command"), total(sbx, "blocked", "command")) == (10 * each, 10 * each)
    assert {200: total(sbx, "allowed", "network"), 403: total(sbx, "blocked", "network")} == load.results()
    assert len(sbx.events()) == 20 * each + len(load.done)


def test_a_locked_log_delays_no_decision_and_loses_only_what_it_counts(sbx, client, mirror, forbidden):
    sbx.start()
    client.use(mirror.port)
    sbx.logged("allowed")
    refusals = size(50, MAX_WAITING + 500)
    with closing(sqlite3.connect(sbx.home / "log.db", isolation_level=None, timeout=30)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert {client.use(forbidden.port) for _ in range(refusals)} == {403}
        assert guarded(sbx, "echo go") == 0
        eventually(lambda: "locked" in sbx.json("daemon", "status")["log_error"])
    kept = min(refusals, MAX_WAITING)
    assert sbx.logged("blocked", count=kept)
    status = sbx.json("daemon", "status")
    assert (status["log_lost"], status["log_error"]) == (refusals - kept + 1, "")


def test_bytes_wait_for_a_lock_too_and_what_a_stop_loses_is_still_counted(sbx, client, mirror, forbidden):
    sbx.start()
    held, _ = client.hold(mirror.port)
    eventually(lambda: [event["bytes_received"] for event in sbx.events()] == [len(HELLO)])
    with closing(sqlite3.connect(sbx.home / "log.db", isolation_level=None, timeout=30)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        held.sendall(b"more")
        eventually(lambda: "locked" in sbx.json("daemon", "status")["log_error"])
        holder.execute("ROLLBACK")
        eventually(lambda: sbx.events()[0]["bytes_sent"] == len(HELLO) + 4)
        holder.execute("BEGIN IMMEDIATE")
        assert client.use(forbidden.port) == 403
        sbx.stop()
    assert sbx.start().json("daemon", "status")["log_lost"] == 1


@pytest.mark.parametrize("running", [False, True], ids=["while-stopped", "while-running"])
def test_a_damaged_log_is_set_aside_and_shown(sbx, client, mirror, forbidden, running):
    sbx.start()
    client.use(mirror.port)
    sbx.logged("allowed")
    if not running:
        sbx.stop()
    log = sbx.home / "log.db"
    with closing(sqlite3.connect(log, timeout=30)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with open(log, "r+b") as file:
        file.seek(4096)
        file.write(damage := b"damage" * (log.stat().st_size // 6))
    if not running:
        sbx.start()
    assert (client.use(mirror.port), client.use(forbidden.port)) == (200, 403)
    (aside,) = eventually(lambda: [path for path in sbx.home.glob("log.db.damaged-*") if path.name[-1].isdigit()])
    assert sbx.logged("blocked", count=1)
    assert damage in aside.read_bytes()
    assert sbx.json("daemon", "status")["log_set_aside"] == [str(aside)]
    assert str(aside) in sbx("daemon", "status").stdout


class OnSmallDisk(Sbx):
    """A user whose state folder is a tmpfs of 2 MiB, which only a mount namespace of its own has."""

    def __init__(self, folder, resolver):
        super().__init__(folder, resolver)
        self.home.mkdir()
        script = 'mount -t tmpfs -o size=2m,mode=700 tmpfs "$SBX_HOME" && echo ready && read _'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(["unshare", "-rm", "sh", "-c", script], env=self.env, **pipes)
        if not self._holder.stdout.readline():
            pytest.skip("needs unprivileged user namespaces")
        self._enter = ["nsenter", "-U", "-m", "--preserve-credentials", "-t", self._holder.pid]
        self.home = Path(f"/proc/{self._holder.pid}/root{self.home}")

    def run(self, *command, **options):
        return super().run(*self._enter, *command, **options)

    def start(self):
        return super().start(program=[*self._enter, BIN / "sbx"])

    def close(self):
        self.stop()
        self._holder.communicate()


@pytest.mark.skipif(not shutil.which("nsenter"), reason="needs unshare and nsenter, from util-linux")
def test_on_a_full_disk_decisions_go_on_and_the_loss_is_counted(tmp_path, resolver, closing, mirror, forbidden):
    sbx = closing(OnSmallDisk(tmp_path, resolver))
    sbx("policy", "allow", "network", f"origin.test,localhost:{mirror.port}")
    sbx("policy", "deny", "command", "echo stop")
    policy = sbx.json("policy", "ls")
    client = Client(sbx.start())
    client.use(mirror.port)
    sbx.logged("allowed")
    with suppress(OSError):
        (sbx.home / "filler").write_bytes(bytes(4 << 20))
    rounds = size(20, 5000)
    assert {(client.use(mirror.port), client.use(forbidden.port)) for _ in range(rounds)} == {(200, 403)}
    assert [guarded(sbx, "echo go"), guarded(sbx, "echo stop")] == [0, 1]
    edit = sbx("policy", "allow", "network", "other.test", check=False)
    assert (edit.returncode, "No space left" in edit.stderr) == (1, True)
    eventually(lambda: sbx.json("daemon", "status")["log_lost"] == 2 * rounds + 2)
    assert "full" in sbx("daemon", "status").stdout
    (sbx.home / "filler").unlink()
    assert client.use(forbidden.port) == 403
    assert sbx.logged("blocked", count=1)
    assert (sbx.json("policy", "ls"), forbidden.connections) == (policy, 0)
    assert not list(sbx.home.glob("log.db.damaged-*"))
