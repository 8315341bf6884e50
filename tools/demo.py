"""`make demo`: an allowed request, a blocked one, a blocked command, and the one log that holds them all.

Everything happens on loopback and in a temporary folder. The `terraform` is a stand-in that could destroy nothing.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Origin(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = b"Hello from a local origin.\n"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Shell:
    """Runs commands with a home and a state folder of their own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        terraform = folder / "terraform"
        terraform.write_text('#!/bin/sh\necho "(the stand-in terraform ran: $*)"\n')
        terraform.chmod(0o755)
        self.variables = {
            **{name: os.environ[name] for name in ("TERM", "LANG", "NO_COLOR") if name in os.environ},
            "PATH": os.pathsep.join([str(folder), os.path.dirname(sys.executable), *os.get_exec_path()]),
            "HOME": str(folder),
            "SBX_HOME": str(folder / "state"),
        }

    def quietly(self, command: str) -> str:
        done = subprocess.run(shlex.split(command), env=self.variables, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        return done.stdout

    def show(self, title: str, *commands: str) -> None:
        print(f"\n# {title}")
        for command in commands:
            print(f"$ {command}", flush=True)
            subprocess.run(shlex.split(command), env=self.variables, cwd=self.folder, stderr=subprocess.STDOUT)


def demonstrate(shell: Shell, port: int, resolver_port: int) -> None:
    shell.quietly("sbx policy init deny-all")
    try:
        shell.quietly(f"sbx daemon start -d --listen 127.0.0.1:0 --resolver 127.0.0.1:{resolver_port}")
        shell.variables |= json.loads(shell.quietly("sbx env --json"))
        print(f"The proxy is running at {shell.variables['HTTPS_PROXY']}, with a policy that allows no host.")
        allow = f"sbx policy allow network localhost:{port}"
        shell.show("Allow one host, and reach it.", allow, f"curl -s http://localhost:{port}/")
        shell.show("Any other host is refused, and its name is never looked up.", "curl -s http://ads.example.net/")
        shell.show("Commands are judged too.", 'safebox run "terraform plan"', 'safebox run "terraform destroy"')
    finally:
        shell.quietly("sbx daemon stop")
    shell.show("One log holds them all.", "sbx policy log")


def main() -> None:
    if not shutil.which("curl"):
        sys.exit("error: the demo needs curl")
    origin = HTTPServer(("127.0.0.1", 0), Origin)
    threading.Thread(target=origin.serve_forever, daemon=True).start()
    # The daemon's resolver is a socket that never answers, so that no lookup can leave the machine.
    with tempfile.TemporaryDirectory(prefix="sbx-demo-") as folder, socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 0))
        demonstrate(Shell(Path(folder)), origin.server_port, resolver.getsockname()[1])
    print("\nNothing was kept. To use it for real: make run")


if __name__ == "__main__":
    main()
