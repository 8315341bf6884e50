"""How decisions and the log hold up as they grow."""

import os
import subprocess
from unittest import mock

from rig import BIN
from rounds import medians, milliseconds

from sbx.policy.engine import Engine
from sbx.policy.model import Decision, NetworkRule, Policy, Subject
from sbx.policy.network.hosts import Target
from sbx.store.log.events import Event
from sbx.store.log.writer import LogWriter

ROUNDS = 7
SHAPES = ("host{}.example.com", "*.zone{}.example.com", "**.deep{}.example.org:443", "node{}-*.example.net")
QUERIES = 20_000


def decisions():
    """Microseconds for a decision. No target repeats soon enough to be remembered."""

    def decide_all(count):
        rules = tuple(NetworkRule(str(n), "allow", (SHAPES[n % 4].format(n),)) for n in range(count))
        view = Engine([Policy("bench", network=rules)]).network(Subject())
        hosts = [SHAPES[n % 4].format(n % count).replace("**", "*").replace("*", "a") for n in range(QUERIES)]
        targets = [Target(host.removesuffix(":443"), n + 1) for n, host in enumerate(hosts)]
        return lambda: sum(view.connect(target).allowed for target in targets)

    found = medians({count: milliseconds(decide_all(count)) for count in (100, 100_000)}, ROUNDS)
    return {count: value / QUERIES * 1e3 for count, value in found.items()}


def log_listing(folder):
    """Milliseconds for `sbx policy log`, the whole process, over the same 500 kinds of row in ten sandboxes."""

    def listing(count):
        home = {"SBX_HOME": str(folder / f"log-{count}")}
        decision = Decision("allow", "domain-allowed")
        batch = [
            Event.of(decision, f"box{n % 10}", "network", f"host{n % 500}.test:443", "forward") for n in range(5000)
        ]
        with mock.patch.dict(os.environ, home):
            writer = LogWriter()
            for _ in range(count // len(batch)):
                writer.write(batch)
            writer.close()
        command = [BIN / "sbx", "policy", "log"]
        return lambda: subprocess.run(command, env=os.environ | home, check=True, stdout=subprocess.DEVNULL)

    return medians({count: milliseconds(listing(count)) for count in (5_000, 5_000_000)}, ROUNDS)
