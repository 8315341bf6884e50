"""Write docs/dashboard.svg: the real dashboard, beside a real daemon, over ten minutes of sample activity.

The sample connections are judged by the Balanced policy and logged, but never made.
"""

from __future__ import annotations

import asyncio
import os
import random
import re
import socket
import tempfile
import time
from pathlib import Path

from demo import Shell

from sbx.cli.dashboard.app import Dashboard
from sbx.egress.check import check_network
from sbx.policy.network.hosts import parse_target
from sbx.store.log.events import Event
from sbx.store.log.writer import LogWriter, Transfer
from sbx.store.snapshot import load_snapshot

OUTPUT = Path(__file__).parent.parent / "docs" / "dashboard.svg"

# A sandbox, a target, and how often it is asked for.
TRAFFIC = [
    ("agent", "api.anthropic.com:443", 214),
    ("agent", "github.com:443", 37),
    ("agent", "api.github.com:443", 18),
    ("infra", "registry.terraform.io:443", 12),
    ("infra", "releases.hashicorp.com:443", 4),
    ("agent", "telemetry.example.com:443", 41),
    ("agent", "paste.example.net:443", 3),
    ("infra", "169.254.169.254:80", 6),
]


def log_traffic() -> None:
    chance, snapshot, writer = random.Random(1), load_snapshot(), LogWriter()
    for sandbox, target, times in TRAFFIC:
        decision = check_network(snapshot, sandbox, parse_target(target))
        event = Event.of(decision, sandbox, "network", target, "forward-bypass" if decision.allowed else "forward")
        moments = sorted(time.time() - chance.uniform(0, 590) for _ in range(times))
        moved = [Transfer(-1, sandbox, 9_000 * times, 160_000 * times)] if decision.allowed else []
        writer.write([event._replace(time=moment) for moment in moments], moved)
    writer.close()


async def photograph() -> str:
    app = Dashboard()
    async with app.run_test(size=(112, 28)) as pilot:
        while app.picture is None:
            await pilot.pause(0.1)
        await pilot.pause(0.5)
        # Without its web fonts the picture loads nothing from elsewhere.
        return re.sub(r"@font-face \{.*?\}\s*", "", app.export_screenshot(simplify=True), flags=re.DOTALL)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 0))
        shell = Shell(Path(folder))
        shell.variables |= {"SBX_PACKAGE_MANAGERS": "", "SANDBOX_NAME": "infra"}
        os.environ.update(shell.variables)
        for words in ("policy init balanced", "create agent", "create infra", "policy deny network 169.254.169.254"):
            shell.quietly(f"sbx {words}")
        log_traffic()
        shell.show("The guard logs these itself.", 'safebox run "terraform plan"', 'safebox run "terraform destroy"')
        try:
            shell.quietly(f"sbx daemon start -d --listen 127.0.0.1:0 --resolver 127.0.0.1:{resolver.getsockname()[1]}")
            OUTPUT.write_text(asyncio.run(photograph()))
        finally:
            shell.quietly("sbx daemon stop")


if __name__ == "__main__":
    main()
