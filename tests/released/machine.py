"""A user's machine, on which the recorder runs the release and the tests run today's code."""

import json
import os
import shlex
import subprocess
from functools import cache
from pathlib import Path

from support.aws_origin import KEY_ID, SECRET_KEY, TOKEN
from support.certificates import Authority
from support.origins import NAMES, HttpOrigin
from support.programs import BIN, Sbx
from support.resolver import Resolver
from support.runs import write_program
from support.teams import Collector
from support.waiting import eventually

AWS_KEYS = f"{KEY_ID}:{SECRET_KEY}:{TOKEN}"
SERVICE_FILE = "home/.config/systemd/user/sbx-policy.service"
GUARDED_TOOLS = ("aws", "helm", "terraform")
AGENT_SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "copilot": ".copilot/hooks/safebox.json",
    "cursor": ".cursor/hooks.json",
    "gemini": ".gemini/settings.json",
}

_LOCATE = "import sbx, sys, tree_sitter as t; print(sys.executable, sbx.__path__[0], t.__path__[0], sep='\\n')"


class Machine(Sbx):
    """A home and a state folder, with loopback origins, a collector, a keyring and a stub for each guarded tool.

    `programs` is the folder of the `sbx` and `safebox` to run. Everything is stopped when `stack` closes.
    """

    def __init__(self, folder, stack, programs=BIN):
        def serve(server):
            stack.callback(server.close)
            return server

        super().__init__(folder, serve(Resolver()))
        self.programs = programs
        self.authority = Authority(folder)
        self.origin = serve(HttpOrigin())
        self.tls_origin = serve(HttpOrigin(self.authority.server_context(*NAMES)))
        self.collector = serve(Collector())
        stack.callback(self.stop)
        for tool in GUARDED_TOOLS:
            write_program(folder / "stubs" / tool, f'echo {tool} "$@" >> {shlex.quote(str(folder / "ran"))}')
        (folder / "ran").touch()
        (folder / "keyring").mkdir()
        self.env |= {
            "PATH": os.pathsep.join([str(folder / "stubs"), os.defpath]),
            "TZ": "UTC",
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "PYTHON_KEYRING_BACKEND": "support.file_keyring.FileKeyring",
            "KEYRING_FOLDER": str(folder / "keyring"),
        }
        self._variables = {}

    def __call__(self, *arguments, **options):
        return self.run(self.programs / "sbx", *arguments, **options)

    def markers(self):
        """What differs between machines and runs, under the names that stand for it in a recording."""
        python, package, parser = _locations(self.programs)
        return {
            "{{python}}": python,
            "{{libraries}}": os.path.dirname(parser),
            "{{package}}": package,
            "{{root}}": str(self.folder),
            "{{resolver}}": self.resolver.address,
            "{{aws-keys}}": AWS_KEYS,
            ":{{port}}": f":{self.origin.port}",
            ":{{tls-port}}": f":{self.tls_origin.port}",
            ":{{collector-port}}": f":{self.collector.port}",
        }

    def start_service(self):
        """Start the daemon as systemd would, with the command and the variables of the service file."""
        lines = [line.partition("=") for line in (self.folder / SERVICE_FILE).read_text().splitlines()]
        (command,) = [shlex.split(value) for key, _, value in lines if key == "ExecStart"]
        variables = dict(shlex.split(value)[0].split("=", 1) for key, _, value in lines if key == "Environment")
        login = {name: value for name, value in self.env.items() if name != "SBX_HOME"}
        with open(self.folder / "daemon.out", "a") as output:
            self.daemon = subprocess.Popen(
                command, env=login | variables, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        eventually(lambda: self.daemon.poll() is not None or self("daemon", "status", check=False).returncode == 0, 90)
        assert self.daemon.poll() is None, self.output()
        self.listeners = self.json("daemon", "status")["listeners"]
        self.port = int(self.listeners["forward"][0].rpartition(":")[2])
        self._variables.clear()
        return self

    def variables(self, sandbox):
        """What `sbx env` hands a sandbox."""
        if sandbox not in self._variables:
            self._variables[sandbox] = self.json("env", sandbox)
        return self._variables[sandbox]

    def fetch(self, sandbox, url, *options, proxy=None):
        """The status that a sandbox's request gets. It trusts the proxy's CA alone."""
        trust = ("--cacert", self.home / "ca" / "ca.pem")
        proxy = proxy or self.variables(sandbox)["HTTPS_PROXY"]
        done = self.curl(*trust, "-o", os.devnull, "-w", "%{http_code} %{http_connect}", *options, url, proxy=proxy)
        request, tunnel = map(int, done.stdout.split())
        return request or tunnel

    def call_ec2(self, sandbox, action):
        """The status of an API call that is signed with a sandbox's placeholder keys."""
        variables = self.variables(sandbox)
        keys = f"{variables['AWS_ACCESS_KEY_ID']}:{variables['AWS_SECRET_ACCESS_KEY']}"
        signed = ("--aws-sigv4", "aws:amz:us-east-1:ec2", "--user", keys)
        form = f"Action={action}&Version=2016-11-15"
        return self.fetch(sandbox, self.tls_origin.url(host="aws.origin.test"), *signed, "--data", form)

    def shim(self, command, sandbox="build"):
        """Run a command through its shim. Gives the exit status, and whether the stub behind the shim ran."""
        tool, *arguments = command.split()
        (self.folder / "ran").write_text("")
        shim = self.folder / "home/.safebox/bin" / tool
        done = self.run(shim, *arguments, env={"SANDBOX_NAME": sandbox}, check=False)
        return done.returncode, (self.folder / "ran").read_text() == f"{command}\n"

    def hook(self, agent, command, sandbox="build"):
        """The reply of the hook in an agent's settings, or None if it is silent. The command is not run."""
        (entries,) = json.loads((self.folder / "home" / AGENT_SETTINGS[agent]).read_text())["hooks"].values()
        (entry,) = entries
        (handler,) = entry.get("hooks", [entry])
        request = {
            "copilot": {"toolName": "bash", "toolArgs": json.dumps({"command": command})},
            "cursor": {"command": command},
            "gemini": {"tool_name": "run_shell_command", "tool_input": {"command": command}},
        }.get(agent, {"tool_name": "Bash", "tool_input": {"command": command}})
        script = handler.get("command") or handler["bash"]
        done = self.run("/bin/sh", "-c", script, input=json.dumps(request), env={"SANDBOX_NAME": sandbox})
        return json.loads(done.stdout or "null")

    def answer(self, question):
        """The exit status and the JSON of a command line of `sbx` or `safebox`."""
        program, *arguments = shlex.split(question)
        done = self.run(self.programs / program, *arguments, "--json", check=False)
        assert done.stdout, f"{question}: {done.stderr}"
        if "--events" in arguments:
            return {"status": done.returncode, "json": list(map(json.loads, done.stdout.splitlines()))}
        return {"status": done.returncode, "json": json.loads(done.stdout)}

    def surface(self):
        """The commands, options and Python names of the installed programs."""
        return json.loads(self.run(self.programs / "python", "-I", Path(__file__).with_name("surface.py")).stdout)

    def metric_names(self):
        page = self.run("curl", "-sS", f"http://{self.listeners['metrics'][0]}/metrics").stdout
        return sorted(line.split()[2] for line in page.splitlines() if line.startswith("# TYPE sbx_"))


@cache
def _locations(programs):
    return subprocess.check_output([programs / "python", "-I", "-c", _LOCATE], text=True).splitlines()
