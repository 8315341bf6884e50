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


class GuardedUser:
    """A user with the Balanced preset, and the hook and shim set up by the `safebox` in the folder `programs`."""

    def __init__(self, folder, programs=BIN):
        self._programs = programs
        home, tools, self._project = folder / "home", folder / "tools", folder / "project"
        for one in (home, tools, self._project / ".git", self._project / "infra"):
            one.mkdir(parents=True)
        (tools / "terraform").symlink_to(shutil.which("true"))
        self._env = {"PATH": f"{tools}:{os.environ['PATH']}", "HOME": str(home), "SBX_PACKAGE_MANAGERS": ""}
        self._run(programs / "sbx", "policy", "init", "balanced")
        self._run(programs / "safebox", "setup", "--agent", "claude", "--tool", "terraform")
        settings = json.loads((home / ".claude/settings.json").read_text())
        self.hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        self.shim = home / ".safebox/bin/terraform"

    def _run(self, *command, text=""):
        options = {"env": self._env, "cwd": self._project, "capture_output": True, "text": True}
        return subprocess.run(command, input=text, check=True, **options).stdout

    def _request(self, command):
        about = {"session_id": "bench", "cwd": str(self._project), "hook_event_name": "PreToolUse", "tool_name": "Bash"}
        return json.dumps({**about, "tool_input": {"command": command}})

    def timed(self, *command, text=""):
        """A work for `medians` that runs a command, which must print nothing."""

        def work():
            assert self._run(*command, text=text) == ""

        return milliseconds(work)

    def timed_hook(self, hook):
        """A work for `medians` in which a hook allows a command, once it is seen to block a destructive one."""
        assert "deny" in self._run("sh", "-c", hook, text=self._request("git reset --hard"))
        return self.timed("sh", "-c", hook, text=self._request(COMMAND))

    def allowed_counts(self):
        logged = json.loads(self._run(self._programs / "sbx", "policy", "log", "--json"))
        return [row["count"] for row in logged["allowed"]]


def calls(folder):
    """Milliseconds for one whole process that allows a command: our hook, our shim, and cc-safety-net's hook.

    Each of ours writes its row to the log. The shim's call is one that a rule might match, so it starts the guard.
    """
    user, peer = GuardedUser(folder / "guard"), _install_peer(folder / "peer")
    works = {
        "hook": user.timed_hook(user.hook),
        "cc-safety-net": user.timed_hook(f"{peer} hook --coding-cli"),
        "shim": user.timed(user.shim, "state", "list"),
    }
    figures = medians(works, ROUNDS)
    assert user.allowed_counts() == [ROUNDS + 1] * 2
    return figures


def hook_against(folder, other_programs, rounds):
    """Milliseconds for one call of this checkout's hook, and of the one installed in the folder `other_programs`."""
    users = {
        "this checkout": GuardedUser(folder / "ours"),
        "the other": GuardedUser(folder / "else", other_programs),
    }
    figures = medians({name: user.timed_hook(user.hook) for name, user in users.items()}, rounds)
    assert [user.allowed_counts() for user in users.values()] == [[rounds + 1]] * 2
    return figures


def scripts():
    """Milliseconds of CPU to judge a script, by its number of lines. Start-up, which would hide growth, is left out."""

    def timed(lines):
        text = "".join(STANZA.format(n=n) for n in range(lines // STANZA.count("\n")))

        def work():
            assert judge(text, environment={}).decision.allowed

        return milliseconds(work, time.process_time)

    return medians({lines: timed(lines) for lines in (300, 3000)}, 7)
