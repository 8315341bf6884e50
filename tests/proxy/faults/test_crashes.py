"""Processes that are killed outright."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from sbx.store.policies.parse import load_policy
from support.load import Load, size
from support.programs import Process
from support.waiting import eventually
from support.wire import read_to_end

EDITOR = """
import itertools, sys
from sbx.policy.model import NetworkRule
from sbx.store.policies import local_rules
for number in itertools.count(int(sys.argv[1])):
    local_rules.add(NetworkRule("", "deny", (f"host{number}.test",)))
    print(number, flush=True)
"""


def counted(sbx, section):
    return sum(row["count"] for row in sbx.rows(section))


def test_a_killed_daemon_loses_only_its_last_second_and_starts_again(sbx, client, path_flags, mirror, forbidden):
    sbx.start(*path_flags)
    for _ in range(size(1, 20)):
        allowed, blocked = counted(sbx, "allowed"), counted(sbx, "blocked")
        load = Load(*[lambda: client.use(mirror.port), lambda: client.use(forbidden.port)] * 4)
        held, _ = client.hold(mirror.port)
        eventually(lambda load=load: len(load.results(until=time.time() - 1.5)) == 2)
        killed_at = time.time()
        sbx.stop(signal.SIGKILL)
        load.close()
        assert read_to_end(held) == b""
        assert sbx("daemon", "status", check=False).stdout == "Status: stopped\n"
        assert counted(sbx, "allowed") - allowed >= load.results(until=killed_at - 1)[200]
        assert counted(sbx, "blocked") - blocked >= load.results(until=killed_at - 1)[403]
        sbx.start(*path_flags, "--listen", f"127.0.0.1:{sbx.port}")
    assert (client.use(mirror.port), client.use(forbidden.port)) == (200, 403)


def test_a_killed_relay_takes_only_its_tunnels_and_is_replaced(sbx, client, mirror, forbidden):
    sbx.start()
    held, _ = client.hold(mirror.port)
    (relay,) = Path(f"/proc/{sbx.daemon.pid}/task/{sbx.daemon.pid}/children").read_text().split()
    os.kill(int(relay), signal.SIGKILL)
    assert read_to_end(held) == b""
    eventually(lambda: sbx.json("daemon", "status")["connections"] == {})
    assert (client.use(mirror.port), client.use(forbidden.port)) == (200, 403)


def test_a_killed_edit_leaves_the_old_file_or_the_new(sbx):
    sbx("policy", "deny", "network", "host0.test")
    (path,) = (sbx.home / "policies").glob("*.toml")
    path.write_text(f"# Kept through every edit.\n{path.read_text()}")
    chance, count = random.Random(7), 1
    for _ in range(size(8, 150)):
        with Process([sys.executable, "-c", EDITOR, str(count)], env=sbx.env, stdout=subprocess.PIPE) as editor:
            confirmed = editor.stdout.readline()
            time.sleep(chance.random() / 20)
            editor.kill()
            confirmed = int((confirmed + editor.stdout.read()).split()[-1])
        hosts = [host for rule in load_policy(str(path)).network for host in rule.resources]
        count = len(hosts)
        assert hosts == [f"host{number}.test" for number in range(count)]
        assert count - confirmed in (1, 2)
    sbx("policy", "deny", "network", "last.test")
    assert path.read_text().startswith("# Kept through every edit.\n")
    assert list(path.parent.iterdir()) == [path]
