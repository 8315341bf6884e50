"""A developer's machine with no way out, and on it a forge that serves git by HTTPS and by ssh."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import sbx as package

from .gateway import SERVER
from .namespaces import Machine, SbxOn, need
from .programs import BIN, Process
from .resolver import Resolver
from .runs import MOUNT_ALL, need_sandboxes
from .waiting import eventually

UNPRIVILEGED = 12_345
FORGES = ("github.com", "forge.test", "other.test")
IDENTITY = "[user]\nname = Some Name\nemail = name@example.test\n[init]\ndefaultBranch = main\n"


class Workstation:
    """The machine, and its user `sbx` with a running daemon. `stack` undoes it all."""

    def __init__(self, stack, authority, uid):
        need("git", "ssh", "bash")
        need_sandboxes()
        self.uid, self.machine = uid, stack.enter_context(closing(Machine()))
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.folder.chmod(0o755)
        # ssh will not start for a user who has no account, and an unprivileged sshd serves only its own user.
        accounts = f"git:x:{uid}:{uid}::{self.folder}/home:/bin/sh\nroot:x:0:0::/root:/bin/sh\n"
        (self.folder / "passwd").write_text(accounts)
        (self.folder / "resolv.conf").write_text(f"nameserver {SERVER}\n")
        (self.folder / "ca.pem").write_bytes(Path(authority.file).read_bytes())
        script = f"""
            ip address add {SERVER} dev lo; echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start
            for name in passwd resolv.conf; do mount --bind "$1/$name" "/etc/$name"; done
        """
        self.machine.sh(script, self.folder)
        with self.machine.network():
            resolver = stack.enter_context(closing(Resolver(SERVER, 53)))
        resolver.records = {host: [SERVER] for host in FORGES}
        self.sbx = SbxOn(self.machine, self.folder, resolver, uid)
        self.sbx.env["PATH"] = f"{BIN}:/usr/bin:/bin:/usr/sbin"
        self.sbx.write_policy("mounts", text=MOUNT_ALL)
        self.give(self.folder)
        self.machine.open_to_all(sys.prefix, sys.base_prefix, Path(package.__file__).parent, self.folder)
        if self.machine.run("unshare", "--user", "--map-root-user", "--net", "true", uid=uid).returncode:
            pytest.skip("needs user namespaces for unprivileged users")
        stack.callback(self.sbx.stop)
        self.sbx.start("--upstream-ca", self.folder / "ca.pem")

    def give(self, top):
        """Make the user the owner of files that the test wrote."""
        for path in (top, *top.rglob("*")):
            os.lchown(path, self.uid, self.uid)


class Developer:
    """One test's home folder and sandbox. `project` is a repository in that home, with one commit."""

    def __init__(self, workstation):
        self.workstation, self.sbx = workstation, workstation.sbx
        self.home = Path(tempfile.mkdtemp(prefix="home", dir=workstation.folder))
        self.name, self.project = self.home.name.replace("_", "-") + "x", self.home / "project"
        self.env = {"HOME": str(self.home)}
        self.write({".gitconfig": IDENTITY, "project/README": "top\n", "project/app/code": "one\n"})
        self.host("git init -q; git add .; git commit -qm first")

    def write(self, files):
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        self.workstation.give(self.home)

    def policy(self, text="", **hosts):
        path = self.sbx.write_policy(self.name, text=f'applies_to = "sandbox:{self.name}"\n{text}', **hosts)
        self.workstation.give(path)

    def host(self, script, folder="project", **options):
        """Run a script outside the sandbox, and give its output."""
        return self.sbx.run("bash", "-ec", script, cwd=self.home / folder, env=self.env, **options).stdout

    def inside(self, script, *options, folder="project", **settings):
        return self.run(*options, "--", "bash", "-ec", script, folder=folder, **settings)

    def run(self, *arguments, folder="project", **settings):
        return self.sbx("run", *self._options(arguments), cwd=self.home / folder, env=self.env, **settings)

    @contextmanager
    def running(self, *options, folder="project"):
        """A shell in the sandbox, whose `do(line)` gives the line's exit status. `errors` is there once it ended."""
        arguments = [BIN / "sbx", "run", *self._options(options), "--", "bash"]
        with self.start(*arguments, folder=folder, stderr=subprocess.PIPE) as shell:

            def do(line):
                print(f"({line}) >&2; echo $?", file=shell.stdin, flush=True)
                return int(shell.stdout.readline())

            shell.do = do
            assert do("true") == 0
            yield shell
            shell.errors = shell.communicate()[1]

    def start(self, *command, folder="project", **options):
        prefix = [*self.workstation.machine.prefix(self.workstation.uid), "env", "-C", self.home / folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
        return Process(list(map(str, [*prefix, *command])), env=self.sbx.env | self.env, text=True, **pipes)

    def logged(self, section, **wanted):
        return self.sbx.logged(section, sandbox_id=self.name, **wanted)

    def _options(self, given):
        return ["--name", self.name, *([] if "--workspace" in given else ["--workspace", "."]), *given]


class SshForge:
    """A real sshd on port 22 with an empty repository, and a real ssh-agent with a key that it accepts."""

    def __init__(self, stack, developer, key_type="ed25519", *, certified=False):
        need("sshd", "ssh-agent")
        self.folder = folder = developer.home / "server"
        options = {"HostKey": folder / "key", "AuthorizedKeysFile": folder / "authorized", "ListenAddress": SERVER}
        options |= {"StrictModes": "no", "PidFile": "none", "PasswordAuthentication": "no", "LogLevel": "VERBOSE"}
        options |= {"HostCertificate": folder / "key-cert.pub"} if certified else {}
        developer.write({"server/config": "".join(f"{name} {value}\n" for name, value in options.items())})
        script = f"""
            mkdir -p -m 700 ~/.ssh; ssh-keygen -q -N '' -t ed25519 -f ~/.ssh/mine; cp ~/.ssh/mine.pub authorized
            ssh-keygen -q -N '' -t {key_type} -f key; git init -q --bare repo.git
            ssh-keygen -q -N '' -t ed25519 -f ca; ssh-keygen -q -s ca -h -I forge -n forge.test key.pub
        """
        developer.host(script, "server")
        self.key, self.url = (folder / "key.pub").read_text(), f"git@forge.test:{folder}/repo.git"
        developer.env["SSH_AUTH_SOCK"] = str(folder / "agent")
        for command in (f"/usr/sbin/sshd -D -f {folder}/config -E {folder}/log", f"ssh-agent -D -a {folder}/agent"):
            stack.callback(stack.enter_context(developer.start(*shlex.split(command))).terminate)
        eventually(lambda: (folder / "agent").exists() and self._listens(developer.workstation.machine))
        developer.host("ssh-add -q ~/.ssh/mine")

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    def _listens(self, machine):
        with machine.network(), socket.socket() as probe:
            return probe.connect_ex((SERVER, 22)) == 0
