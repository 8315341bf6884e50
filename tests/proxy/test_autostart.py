"""The daemon that `sbx run` starts. It takes the usual port and resolver, so it gets a machine to itself."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import threading
from contextlib import suppress

import pytest

from support.clients import fetcher
from support.namespaces import Machine, SbxOn
from support.origins import HttpOrigin, TcpOrigin
from support.programs import BIN, Process
from support.resolver import Resolver
from support.runs import MOUNT_ALL, need_sandboxes
from support.waiting import eventually
from support.wire import read_head

pytestmark = pytest.mark.daemon

PASSWORD = "hunter2"
LOGIN = "Proxy-Authorization: Basic bWU6aHVudGVyMg=="


def pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Office:
    """A machine on which outside.example resolves only at the company's proxy, which has the daemon's usual port."""

    def __init__(self, folder, authority, closing):
        self.machine = closing(Machine())
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        self.machine.sh('mount --bind "$1" /etc/resolv.conf', folder / "resolv.conf")
        with self.machine.network():
            resolver = closing(Resolver("127.0.0.1", 53))
            self.origin = closing(HttpOrigin(authority.server_context("outside.example", "wiki.corp.test")))
            self.proxy = closing(TcpOrigin(self._tunnel, port=3128))
        self.heads = []
        self.url = self.origin.url(host="outside.example")
        self.sbx = SbxOn(self.machine, folder, resolver)
        self.sbx.write_policy(allow=["outside.example", "wiki.corp.test", "localhost"], text=MOUNT_ALL)
        self.project = folder / "project"
        self.project.mkdir()

    def _tunnel(self, sock):
        self.heads.append(read_head(sock).decode())
        with self.machine.network():
            origin = socket.create_connection(("127.0.0.1", self.origin.port))
        with origin:
            sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pump, args=(sock, origin), daemon=True).start()
            pump(origin, sock)

    def run(self, script, **options):
        return self.sbx("run", "--name", "box", "--", "bash", "-c", script, cwd=self.project, **options)

    def kill_daemon(self):
        os.kill(self.sbx.json("daemon", "status")["pid"], signal.SIGKILL)
        eventually(lambda: self.sbx("daemon", "status", check=False).stdout == "Status: stopped\n")

    def findings(self, name, **variables):
        checks = json.loads(self.sbx("doctor", "--json", env=variables, check=False).stdout)["checks"]
        return [one for one in checks if one["name"] == name]

    def files_with_the_password(self):
        found = [path for path in self.sbx.home.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in found}


@pytest.fixture
def office(tmp_path, authority, closing):
    need_sandboxes()
    office = Office(tmp_path, authority, closing)
    yield office
    office.sbx("daemon", "stop")


def test_the_shells_proxy_is_used_by_every_client_and_its_password_stays_outside(office, authority):
    shell = {
        "HTTPS_PROXY": f"http://me:{PASSWORD}@127.0.0.1:3128",
        "no_proxy": "localhost, .corp.test,10.0.0.0/8,::1,<local>",
        "SSL_CERT_FILE": authority.file,
    }
    script = f"""
        curl -sS {office.url} {office.origin.url(host="wiki.corp.test")}
        API_KEY=none {fetcher("node", office.project)} {office.url}; env
    """
    done = office.run(script, env=shell)
    assert done.stdout.startswith("hellohellohello\n")
    assert "goes through 127.0.0.1:3128, which HTTPS_PROXY names" in done.stderr
    assert [line.split()[1] for line in done.stderr.splitlines() if "NO_PROXY" in line] == ['"<local>"']
    target = f"outside.example:{office.origin.port}"
    assert [(head.split()[1], LOGIN in head) for head in office.heads] == [(target, True)] * 2
    with open(f"/proc/{office.sbx.json('daemon', 'status')['pid']}/cmdline") as command_line:
        assert PASSWORD not in done.stdout + done.stderr + command_line.read()
    assert [one["status"] for one in office.findings("daemon", **shell)] == ["ok"]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("http://127.0.0.1:3129", "note: started the daemon"),
        (f"socks5://me:{PASSWORD}@127.0.0.1:3128", "--upstream-proxy"),
    ],
    ids=["left by a stopped daemon", "not HTTP"],
)
def test_a_proxy_that_cannot_be_the_way_out_is_not_used(office, url, said):
    done = office.run(f"curl -sSk {office.origin.url(host='wiki.corp.test')}", env={"https_proxy": url})
    assert (done.stdout, office.proxy.connections) == ("hello", 0)
    assert said in done.stderr.splitlines()[0]
    assert PASSWORD not in done.stderr


def test_doctors_command_leads_through_the_shells_proxy(office):
    shell = {"HTTPS_PROXY": f"http://me:{PASSWORD}@localhost:3128"}
    office.sbx("daemon", "start", "-d", "--listen", "127.0.0.1:0")
    (_, warning) = office.findings("daemon", **shell)
    assert (warning["status"], PASSWORD in str(warning)) == ("warning", False)
    office.sbx.run("sh", "-c", warning["remedy"], env=shell)
    assert office.run(f"curl -sSk {office.url}").stdout == "hello"


def test_a_killed_daemon_comes_back_as_it_was_and_its_sandboxes_go_on(office, authority):
    sbx = office.sbx
    sbx("secret", "set-custom", "--host", "outside.example", "--env", "API_KEY", input="the-real-key")
    options = ("--listen", "127.0.0.1:0", "--dns", "[::1]:0", "--upstream-ca", authority.file, "--no-fast-path")
    sbx("daemon", "start", "-d", *options, env={"SBX_UPSTREAM_PROXY": f"me:{PASSWORD}@127.0.0.1:3128"})
    before = sbx.json("daemon", "status")
    fetch = f'curl -sS -H "X-Key: $API_KEY" {office.url}'
    command = [*office.machine.prefix(), "env", "-C", office.project, BIN / "sbx", "run", "sh", "-c"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Process([*command, f"echo; read go; {fetch}"], env=sbx.env, **pipes) as running:
        running.stdout.readline()
        office.kill_daemon()
        assert office.files_with_the_password() == {"options.json": 0o600}
        assert office.run(fetch).stdout == "hello"
        assert running.communicate("\n")[0] == "hello"
    assert [seen.headers["X-Key"] for seen in office.origin.requests] == ["the-real-key"] * 2
    assert [LOGIN in head for head in office.heads] == [True] * 2

    office.kill_daemon()
    sbx.run("sh", "-c", office.findings("daemon")[0]["remedy"])
    after = sbx.json("daemon", "status")
    assert (after["listeners"], after["fast_path"]) == (before["listeners"], False)
    sbx("daemon", "stop")
    assert office.files_with_the_password() == {}


def test_options_that_no_longer_work_are_an_error_until_they_are_forgotten(office, authority, tmp_path):
    copy = shutil.copy(authority.file, tmp_path / "copy.pem")
    office.sbx("daemon", "start", "-d", "--listen", "127.0.0.1:0", "--upstream-ca", copy)
    office.kill_daemon()
    copy.unlink()
    done = office.run("true", check=False)
    assert (done.returncode, "copy.pem" in done.stderr, "sbx daemon stop" in done.stderr) == (1, True, True)
    office.sbx("daemon", "stop")
    assert "started the daemon" in office.run("true").stderr
