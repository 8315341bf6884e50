"""The guard's cost for each command beside cc-safety-net's, and how it grows with the length of a script."""

import json
import os
import shutil
import subprocess
import sys
import time

from rig import BIN
from rounds import medians, milliseconds

from sbx.guard.rules.judge import judge

ROUNDS = 41
PEER = "cc-safety-net@2.4.5"
# A line such as agents send: a list, a pipe, a variable, and two programs that have rules.
COMMAND = 'cd infra && git status --short && terraform plan -var "env=$STAGE" 2>&1 | tail -20'
STANZA = """
name{n}="service-{n}"
if [ -d "$name{n}" ]; then
    for stage in dev test; do kubectl -n "$stage" get pods -l "app=$name{n}" | grep -v Running; done
    git -C "$name{n}" commit -m "Stop calling terraform destroy in $(basename "$name{n}")"
fi
"""


def _install_peer(folder):
    npm = shutil.which("npm") or sys.exit("error: npm is missing\n  try: apt-get install npm")
    subprocess.run([npm, "install", "--silent", "--ignore-scripts", "--prefix", folder, PEER], check=True)
    return folder / "node_modules" / ".bin" / "cc-safety-net"


def calls(folder):
    """Milliseconds for one whole process that allows a command: our hook, our shim, and cc-safety-net's hook.

    Ours are what `safebox setup` installs, on the Balanced preset, and each writes its row to the log.
    """
    folder = folder / "guard"
    home, tools, project = folder / "home", folder / "tools", folder / "project"
    for one in (home, tools, project / ".git", project / "infra"):
        one.mkdir(parents=True)
    peer = _install_peer(folder / "peer")
    (tools / "terraform").symlink_to(shutil.which("true"))
    env = {"PATH": f"{tools}:{os.environ['PATH']}", "HOME": str(home), "SBX_PACKAGE_MANAGERS": ""}

    def run(*command, text=""):
        return subprocess.run(command, input=text, env=env, cwd=project, capture_output=True, text=True, check=True)

    def request(command):
        about = {"session_id": "bench", "cwd": str(project), "hook_event_name": "PreToolUse", "tool_name": "Bash"}
        return json.dumps({**about, "tool_input": {"command": command}})

    def timed(*command, text=""):
        def work():
            assert run(*command, text=text).stdout == ""

        return milliseconds(work)

    run(BIN / "sbx", "policy", "init", "balanced")
    run(BIN / "safebox", "setup", "--agent", "claude", "--tool", "terraform")
    ours = json.loads((home / ".claude/settings.json").read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    hooks = {"hook": ours, "cc-safety-net": f"{peer} hook --coding-cli"}
    for hook in hooks.values():
        assert "deny" in run("sh", "-c", hook, text=request("git reset --hard")).stdout
    works = {name: timed("sh", "-c", hook, text=request(COMMAND)) for name, hook in hooks.items()}
    works["shim"] = timed(home / ".safebox/bin/terraform", "plan", "-var", "env=dev")
    figures = medians(works, ROUNDS)
    logged = json.loads(run(BIN / "sbx", "policy", "log", "--json").stdout)["allowed"]
    assert [row["count"] for row in logged] == [ROUNDS + 1] * 2
    return figures


def scripts():
    """Milliseconds of CPU to judge a script, by its number of lines. Start-up, which would hide growth, is left out."""

    def timed(lines):
        text = "".join(STANZA.format(n=n) for n in range(lines // STANZA.count("\n")))

        def work():
            assert judge(text, environment={}).decision.allowed

        return milliseconds(work, time.process_time)

    return medians({lines: timed(lines) for lines in (300, 3000)}, 7)
