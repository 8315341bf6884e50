"""A machine with no way out, on which an unprivileged user runs real agents against `ModelApis`."""

import os
import shlex
import shutil
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from agents.commands import RULE
from agents.model_apis import HOSTS, ModelApis

import sbx as package
from support.certificates import Authority
from support.gateway import SERVER
from support.namespaces import PATH, Machine, SbxOn, need
from support.programs import BIN
from support.resolver import Resolver
from support.runs import MOUNT_ALL, need_sandboxes
from support.waiting import eventually

USER = 12_345
PROGRAMS = ("claude", "codex", "gemini", "copilot", "opencode")
KEYS = {
    "anthropic": "sk-ant-api03-the-real-anthropic-key",
    "openai": "sk-proj-the-real-openai-key",
    "google": "AIza-the-real-google-key",
    "github": "gho_therealgithubtoken",
}


class World:
    """The machine, its user `sbx` with a running daemon, and the vendors' servers. `stack` undoes it all."""

    def __init__(self, stack):
        need(*PROGRAMS, "node", "tmux", "git")
        need_sandboxes()
        self.machine = stack.enter_context(closing(Machine()))
        # Codex will not put its helper programs in a home folder under /tmp.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))).resolve()
        self.authority = Authority(self.folder)
        (self.folder / "resolv.conf").write_text(f"nameserver {SERVER}\n")
        self.machine.sh(f'ip address add {SERVER} dev lo; mount --bind "$1"/resolv.conf /etc/resolv.conf', self.folder)
        with self.machine.network():
            resolver = stack.enter_context(closing(Resolver(SERVER, 53)))
            self.apis = stack.enter_context(closing(ModelApis(self.authority.server_context(*HOSTS), SERVER)))
        resolver.records = {host: [SERVER] for host in HOSTS}
        self.sbx = SbxOn(self.machine, self.folder, resolver, USER)
        self.home = self.folder / "home"
        # The user's PATH holds only what the agents need, since the rest may be closed to them.
        found = [Path(shutil.which(name, path=PATH)) for name in (*PROGRAMS, "node")]
        folders = list(dict.fromkeys(str(path.parent.resolve()) for path in found))
        self.sbx.env["PATH"] = os.pathsep.join([str(BIN), *folders, "/usr/bin", "/bin", "/usr/sbin"])
        # The servers that get no secret are not decrypted, so the agents meet their certificates.
        self.sbx.env["SSL_CERT_FILE"] = str(self.authority.file)
        self.sbx.write_policy(allow=HOSTS, text=MOUNT_ALL + RULE)
        self.give(self.folder)
        prefixes = {Path(folder).parent for folder in folders}
        self.machine.open_to_all(sys.prefix, sys.base_prefix, Path(package.__file__).parent, *prefixes)
        if self.machine.run("unshare", "--user", "--map-root-user", "--net", "true", uid=USER).returncode:
            pytest.skip("needs user namespaces for unprivileged users")
        for service, key in KEYS.items():
            self.sbx("secret", "set", service, input=key)
        stack.callback(self.sbx.stop)
        self.sbx.start("--upstream-ca", self.authority.file)

    def give(self, top):
        """Make the user the owner of files that the test wrote."""
        for path in (top, *top.rglob("*")):
            os.lchown(path, USER, USER)

    def write(self, folder, files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        self.give(folder)

    def project(self):
        """A new repository in the user's home folder. Unnamed runs in it are a sandbox of their own."""
        folder = Path(tempfile.mkdtemp(prefix="shop-", dir=self.home))
        self.give(folder)
        self.sbx.run("git", "init", "-q", cwd=folder)
        return folder

    def sandbox_of(self, project):
        return next(one["name"] for one in self.sbx.json("ls")["sandboxes"] if str(project) in one["workspaces"])

    @contextmanager
    def terminal(self, command, folder, env=None):
        """Run a command under tmux."""
        tmux = Tmux(self.sbx, folder)
        line = f"{shlex.join(map(str, command))}; echo ended with $?; sleep 600"
        tmux("new-session", "-d", "-x", "160", "-y", "50", "sh", "-c", line, env=env)
        try:
            yield tmux
        finally:
            shell = tmux("display-message", "-p", "#{pane_pid}").strip()
            started = Path(f"/proc/{shell}/task/{shell}/children").read_text().split()
            tmux("kill-server")
            # `sbx run` still writes to the state as it ends.
            eventually(lambda: not any(map(_is_running, started)), 60)


def _is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


class Tmux:
    """A tmux server of its own, with one window."""

    def __init__(self, user, folder):
        self._user, self._folder = user, folder
        self._socket = tempfile.mktemp(prefix="tmux-", dir=user.folder)

    def __call__(self, *arguments, env=None):
        variables = {"SHELL": "/bin/bash", **(env or {})}
        return self._user.run("tmux", "-S", self._socket, *arguments, cwd=self._folder, env=variables).stdout

    def screen(self):
        return self("capture-pane", "-p", "-J")

    def wait_for(self, text, seconds=90):
        try:
            eventually(lambda: text in self.screen(), seconds)
        except AssertionError:
            raise AssertionError(f"{text!r} did not appear:\n{self.screen()}") from None

    def enter(self, text, is_taken):
        """Type a line, and press Enter until it `is_taken`. An agent that is still starting may drop that key."""
        self("send-keys", "-l", text)
        self.wait_for(text)
        for _ in range(30):
            time.sleep(1)
            if is_taken():
                return
            self("send-keys", "Enter")
