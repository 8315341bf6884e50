"""What a sandbox costs to start."""

import os
import statistics
import subprocess
import time

from rig import BIN

ROUNDS = 11
FOLDERS, FILES_IN_EACH = 200, 25


def start_up(rig):
    """Seconds that `sbx run` adds to `true`, with the daemon running.

    The workspace has 5,000 files, and a rule denies `**/.env`, so all of them are looked at.
    """
    daemon, workspace = rig.sbx(), rig.folder / "workspace"
    for number in range(FOLDERS):
        (workspace / str(number)).mkdir(parents=True)
        for name in range(FILES_IN_EACH):
            (workspace / str(number) / f"{name}.txt").touch()
    (workspace / ".env").touch()
    variables = os.environ | {"SBX_HOME": str(rig.folder / f"sbx-{daemon.port}")}

    def seconds(*command):
        started = time.perf_counter()
        subprocess.run(command, env=variables, cwd=workspace, input=b"", capture_output=True, check=True)
        return time.perf_counter() - started

    seconds(BIN / "sbx", "policy", "allow", "filesystem", "**")
    seconds(BIN / "sbx", "policy", "deny", "filesystem", "**/.env")
    sandboxed = (BIN / "sbx", "run", "--", "true")
    seconds(*sandboxed)
    return statistics.median(seconds(*sandboxed) - seconds("true") for _ in range(ROUNDS))
