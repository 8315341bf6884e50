"""Running the installed programs as a user would, with a state folder and a home folder of their own."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from .waiting import eventually

BIN = Path(sys.executable).parent
COVERAGE_SETTINGS = "COVERAGE_PROCESS_CONFIG"


class Process(subprocess.Popen):
    """Killed when its `with` block fails. Popen would wait for it for ever, past the test's time limit."""

    def __exit__(self, failure, *details):
        if failure:
            self.kill()
        super().__exit__(failure, *details)


class Sbx:
    """`sbx("policy", "ls")` runs a command, which must succeed unless `check=False`."""

    def __init__(self, folder, resolver):
        self.folder = folder
        self.home = folder / "state"
        self.resolver = resolver
        self.daemon = None
        self.port = None
        (folder / "home").mkdir(parents=True)
        self.env = {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder / "home"),
            "SBX_HOME": str(self.home),
            "LANG": "C.UTF-8",
            # The Balanced preset would otherwise ask the public registries where they keep their files.
            "SBX_PACKAGE_MANAGERS": "",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        # Under `make coverage`, this has the programs measure themselves.
        if settings := os.environ.get(COVERAGE_SETTINGS):
            self.env[COVERAGE_SETTINGS] = settings

    def __call__(self, *arguments, **options):
        return self.run(BIN / "sbx", *arguments, **options)

    def run(self, *command, check=True, env=None, input="", cwd=None, timeout=120):
        """Run any program in this user's environment."""
        done = subprocess.run(
            list(map(str, command)),
            env={**self.env, **(env or {})},
            input=input,
            cwd=cwd or self.folder,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == 0 or not check, f"{command} exited {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def write_policy(self, name="test", *, allow=(), deny=(), text=""):
        """Write a policy file, which is quicker than a command for each rule."""
        rules = [
            f'[[network]]\nid = "{name}-{decision}"\ndecision = "{decision}"\nresources = {json.dumps(list(hosts))}\n'
            for decision, hosts in (("allow", allow), ("deny", deny))
            if hosts
        ]
        path = self.home / "policies" / f"{name}.toml"
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.with_suffix(".new").write_text("\n".join(["version = 1", text, *rules]))
        path.with_suffix(".new").replace(path)
        return path

    def start(self, *arguments, env=None, program=None, **options):
        """Start the daemon on a free port, with the test resolver, and wait until it is ready."""
        info = self.home / "run" / "daemon.json"
        info.unlink(missing_ok=True)
        listen = () if "--listen" in arguments else ("--listen", "127.0.0.1:0")
        command = [*(program or [BIN / "sbx"]), "daemon", "start", *listen, "--resolver", self.resolver.address]
        with open(self.folder / "daemon.out", "a") as output:
            self.daemon = subprocess.Popen(
                list(map(str, [*command, *arguments])),
                env={**self.env, **(env or {})},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **options,
            )
        eventually(lambda: info.exists() or self.daemon.poll() is not None, 90)
        assert self.daemon.poll() is None, self.output()
        self.listeners = json.loads(info.read_text())["listeners"]
        self.port = int(self.listeners["forward"][0].rpartition(":")[2])
        return self

    def stop(self, how=signal.SIGTERM):
        if self.daemon:
            self.daemon.send_signal(how)
            try:
                self.daemon.wait(30)
            finally:
                self.daemon.kill()
                self.daemon = None

    def output(self):
        """All that the daemon has printed."""
        return (self.folder / "daemon.out").read_text()

    @property
    def proxy(self):
        return f"http://127.0.0.1:{self.port}"

    def curl(self, *arguments, proxy=None, **options):
        return self.run("curl", "-sS", "-m", "60", "-x", proxy or self.proxy, *arguments, **{"check": False, **options})

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def rows(self, section, **wanted):
        """The `allowed` or `blocked` rows of `sbx policy log --json` that have the wanted values."""
        return [row for row in self.json("policy", "log")[section] if wanted.items() <= row.items()]

    def logged(self, section, **wanted):
        """Wait for such a row, and return it."""
        try:
            return eventually(lambda: self.rows(section, **wanted))[0]
        except AssertionError:
            raise AssertionError(f"no {section} row has {wanted}:\n{self('policy', 'log', '--wide').stdout}") from None

    def events(self):
        return list(map(json.loads, self("policy", "log", "--events", "--json").stdout.splitlines()))
