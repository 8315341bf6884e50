"""The servers under comparison, all on loopback: nginx as the origin, Squid, stock mitmproxy, and sbx."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import trustme

BIN = Path(sys.executable).parent
NEEDED = {"nginx": "nginx-light", "squid": "squid-openssl", "hey": "hey", "curl": "curl"}
GIB = 1 << 30
AWS_KEY_ID = "AKIAREALKEYFORABENCH"

STOCK_ADDON = """
def requestheaders(flow):
    flow.request.stream = True
    if flow.request.headers.get("authorization") == "Bearer placeholder":
        flow.request.headers["authorization"] = "Bearer the-real-key"

def responseheaders(flow):
    flow.response.stream = True
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or sys.exit(f"error: {name} is missing\n  try: apt-get install {' '.join(NEEDED.values())}")


def _cpu_clock(pid):
    """What `clock_getcpuclockid` gives on Linux, a function that Python lacks."""
    return ~pid << 3 | 2


class Server:
    def __init__(self, command, port, folder, env=None):
        self.port = port
        with open(folder / f"{port}.out", "w") as output:
            self._process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=env)
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.05)
        self.close()
        sys.exit(f"error: {command[0]} did not start:\n{(folder / f'{port}.out').read_text()}")

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def _pids(self):
        """The process and its children."""
        children = subprocess.run(["pgrep", "-P", str(self._process.pid)], capture_output=True, text=True).stdout
        return [self._process.pid, *map(int, children.split())]

    def cpu_seconds(self):
        """By each process's own clock, which also counts the threads that have ended."""
        return sum(time.clock_gettime(_cpu_clock(pid)) for pid in self._pids())

    def resident_mb(self):
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self._pids())
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def peak_mb(self):
        """As `resident_mb`, but with the main process at its largest so far, which the kernel keeps track of."""
        lines = Path(f"/proc/{self._process.pid}/status").read_text().splitlines()
        sizes = {line.split()[0]: int(line.split()[1]) * 1024 for line in lines if line.startswith("Vm")}
        return self.resident_mb() + (sizes["VmHWM:"] - sizes["VmRSS:"]) / 1e6

    def close(self):
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()


class Rig:
    """Starts servers in `folder`, and stops them when `stack` unwinds.

    With a `domain`, which is for use in a network namespace, the origin serves every name below it on every address.
    """

    def __init__(self, folder, stack, domain=None):
        self.folder, self._stack, self._domain = folder, stack, domain
        self._names = ["localhost", f"*.{domain}"] if domain else ["localhost"]
        tls_address = "0.0.0.0" if domain else "127.0.0.1"
        folder.chmod(0o777)
        self.ca, self.squid_ca = folder / "ca.pem", folder / "squid-ca.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        authority.issue_cert(*self._names).private_key_and_cert_chain_pem.write_to_path(folder / "origin.pem")
        (folder / "small").write_bytes(b"x" * 1024)
        for name, size in (("large", GIB), ("huge", 2 * GIB)):
            with open(folder / name, "wb") as sparse:
                sparse.truncate(size)
        self.tls_port, self.plain_port = free_port(), free_port()
        self.https, self.http = f"https://localhost:{self.tls_port}", f"http://localhost:{self.plain_port}"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
        (folder / "nginx.conf").write_text(f"""
            daemon off; pid {folder}/nginx.pid; worker_rlimit_nofile 20000; events {{ worker_connections 16000; }}
            http {{ access_log off; keepalive_requests 1000000; client_header_timeout 600; {temporary}
                server {{ listen {tls_address}:{self.tls_port} ssl http2 backlog=4096;
                    listen 127.0.0.1:{self.plain_port};
                    listen [::1]:{self.tls_port} ssl http2 backlog=4096; listen [::1]:{self.plain_port};
                    ssl_certificate {folder}/origin.pem; ssl_certificate_key {folder}/origin.pem;
                    ssl_protocols TLSv1.3; root {folder};
                    client_max_body_size 0; location = /received {{ return 204; }}
                    location /2015-03-31/functions {{
                        if ($http_authorization !~ {AWS_KEY_ID}) {{ return 403; }}
                        proxy_pass http://127.0.0.1:{self.plain_port}/received; }}
                    location /private {{
                        if ($http_authorization != "Bearer the-real-key") {{ return 401; }} alias {folder}/small; }}
                }} }}""")
        self._start([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"], self.tls_port)

    def _start(self, command, port, env=None):
        server = Server(command, port, self.folder, env)
        self._stack.callback(server.close)
        return server

    def squid(self, *, decrypt=False):
        port = free_port()
        allowed = f".{self._domain}" if self._domain else "localhost"
        bump = self._bump() if decrypt else ""
        (self.folder / "hosts").write_text("127.0.0.1 localhost\n")
        (self.folder / "squid.conf").write_text(
            f"http_port 127.0.0.1:{port} {bump}\nacl allowed dstdomain {allowed}\nhttp_access allow allowed\n"
            f"http_access deny all\ncache deny all\naccess_log stdio:{self.folder}/access.log\npid_filename none\n"
            f"cache_log {self.folder}/cache.log\nhosts_file {self.folder}/hosts\ndns_nameservers 127.0.0.1\n"
            "visible_hostname localhost\npinger_enable off\nshutdown_lifetime 0 seconds\nmax_filedescriptors 16384\n"
        )
        return self._start([program("squid"), "-N", "-f", self.folder / "squid.conf"], port)

    def _bump(self):
        """The rest of the `http_port` line, and the settings, with which Squid decrypts and swaps the header."""
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.squid_ca)
        authority.private_key_pem.write_to_path(self.folder / "squid-ca.key")
        return (
            f"ssl-bump tls-cert={self.squid_ca} tls-key={self.folder}/squid-ca.key\n"
            "sslcrtd_program /usr/lib/squid/security_file_certgen\nsslcrtd_children 1\n"
            "ssl_bump bump all\n"
            f"tls_outgoing_options cafile={self.ca}\nrequest_header_access Authorization deny all\n"
            "request_header_replace Authorization Bearer the-real-key"
        )

    def mitmproxy(self, *, decrypt):
        port = free_port()
        (self.folder / "stock.py").write_text(STOCK_ADDON)
        settings = (f"confdir={self.folder}/mitmproxy", f"ssl_verify_upstream_trusted_ca={self.ca}")
        command = [BIN / "mitmdump", "--listen-host", "127.0.0.1", "-p", port, "-s", self.folder / "stock.py"]
        command += [f"--set={setting}" for setting in settings] + ([] if decrypt else ["--ignore-hosts", "localhost"])
        return self._start(command, port)

    def sbx(self, *flags, decrypt=False, aws=False):
        port = free_port()
        home = {"SBX_HOME": str(self.folder / f"sbx-{port}"), "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}

        def run(*arguments, **options):
            command = [BIN / "sbx", *arguments]
            return subprocess.run(command, env=os.environ | home, check=True, capture_output=True, **options).stdout

        run("policy", "allow", "network", ",".join(self._names))
        if decrypt:
            run("secret", "set-custom", "--host", "localhost", "--env", "KEY", "--value-stdin", input=b"the-real-key")
        if aws:
            run("secret", "set", "aws", "--host", "localhost", input=f"{AWS_KEY_ID}:the-real-secret-key".encode())
        command = [BIN / "sbx", "daemon", "start", "--listen", port, "--upstream-ca", self.ca, *flags]
        server = self._start(command, port, os.environ | home)
        server.run, server.variables = run, json.loads(run("env", "--json"))
        return server
