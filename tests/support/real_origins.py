"""Real HTTP/2 servers on loopback: Node's and nginx."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from .namespaces import PATH, need
from .origins import NAMES
from .waiting import eventually

_ESTABLISHED = "01"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def is_listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def sockets_of(pid):
    """The sockets that a process has open, each by its inode. Linux only."""
    links = set()
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(FileNotFoundError):
            links.add(os.readlink(descriptor))
    return {link for link in links if link.startswith("socket:")}


class _Server:
    def __init__(self, folder, authority):
        self.folder = folder
        self.pem = folder / "origin.pem"
        authority.issue(*NAMES).private_key_and_cert_chain_pem.write_to_path(self.pem)

    def url(self, path="/"):
        return f"https://origin.test:{self.port}{path}"

    def close(self):
        self._process.kill()
        self._process.wait()


class NodeOrigin(_Server):
    """Runs `node_origin.js`, which lists its routes. `options` go to Node's `createSecureServer`."""

    def __init__(self, folder, authority, **options):
        need("node")
        super().__init__(folder, authority)
        self._output = folder / "node.out"
        command = ["node", Path(__file__).with_name("node_origin.js"), self.pem, json.dumps(options)]
        with self._output.open("w") as output:
            self._process = subprocess.Popen(command, stdout=output)
        self.port = eventually(lambda: self.said("listening"), 60)[0]["port"]

    def said(self, event):
        lines = self._output.read_text().split("\n")[:-1]
        return [line for line in map(json.loads, lines) if line["event"] == event]

    def open_connections(self):
        """As the kernel counts them, since Node can hold on to a socket that was reset. Linux only."""
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        return len({row[2] for row in rows if row[1].endswith(f":{self.port:04X}") and row[3] == _ESTABLISHED})


class Nginx(_Server):
    """Stores what is PUT, and serves it. It ends each connection after `requests_per_connection`."""

    def __init__(self, folder, authority, requests_per_connection):
        need("nginx")
        super().__init__(folder, authority)
        self.port = free_port()
        self.root = folder / "site"
        self.root.mkdir()
        temporary = (f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
            http {{
                {" ".join(temporary)}
                log_format brief '$request_method $uri $status $http_x_key'; access_log {folder}/access.log brief;
                keepalive_requests {requests_per_connection}; client_max_body_size 0;
                server {{
                    listen 127.0.0.1:{self.port} ssl http2; root {self.root}; dav_methods PUT;
                    ssl_certificate {self.pem}; ssl_certificate_key {self.pem};
                }}
            }}""")
        command = [shutil.which("nginx", path=PATH), "-e", folder / "error.log", "-c", folder / "nginx.conf"]
        self._process = subprocess.Popen(command)
        eventually(lambda: is_listening(self.port))

    def served(self):
        """The method, path, status and `X-Key` of each request."""
        return [tuple(line.split()) for line in (self.folder / "access.log").read_text().splitlines()]
