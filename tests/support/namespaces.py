"""Machines that a test makes out of namespaces. Nothing here changes the network or the mounts of the real one."""

import ctypes
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from .programs import BIN, COVERAGE_SETTINGS, Sbx

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_PACKAGES = {"ip": "iproute2", "dig": "dnsutils", "ping": "iputils-ping", "nft": "nftables", "ssh": "openssh-client"}


def need(*programs):
    if lacking := [name for name in programs if not shutil.which(name, path=PATH)]:
        pytest.skip(f"needs {', '.join(_PACKAGES.get(name, name) for name in lacking)}")


class Machine:
    """A network namespace with only `lo`, and a mount namespace. Both last until `close`, or until the tests end."""

    def __init__(self):
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("needs root on Linux, to make namespaces")
        need("unshare", "nsenter", "mount", "ip")
        command = ["unshare", "--net", "--mount", "--propagation", "private", "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if not self._holder.stdout.readline():
            pytest.skip(f"needs network namespaces: {self._holder.communicate()[1].decode().strip()}")
        self.pid = self._holder.pid
        assert os.readlink(f"/proc/{self.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        self.sh("ip link set lo up")

    def prefix(self, uid=0):
        """What to put before a command, to run it here."""
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", f"--setuid={uid}", f"--setgid={uid}", "--"]

    def run(self, *command, uid=0):
        command = list(map(str, [*self.prefix(uid), *command]))
        return subprocess.run(command, env={"PATH": PATH}, input="", capture_output=True, text=True, timeout=60)

    def sh(self, script, *arguments):
        done = self.run("sh", "-ec", script, "sh", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def network(self):
        """Sockets that this thread makes inside the block belong to the machine for good."""
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as before, open(f"/proc/{self.pid}/ns/net") as ours:
            assert setns(ours.fileno(), 0) == 0
            try:
                yield
            finally:
                assert setns(before.fileno(), 0) == 0

    def plug(self, interface, addresses, other, other_addresses):
        """Join two machines with a cable, whose ends are `interface` here and `uplink` there."""
        self.sh(f"ip link add {interface} type veth peer name uplink netns {other.pid}")
        for machine, name, own in ((self, interface, addresses), (other, "uplink", other_addresses)):
            additions = (f"ip address add {one} dev {name} {'nodad' if ':' in one else ''}" for one in own)
            machine.sh("\n".join([f"echo 0 > /proc/sys/net/ipv6/conf/{name}/accept_dad", *additions]))
            machine.sh(f"ip link set {name} up")

    def open_to_all(self, *wanted):
        """Let any user reach these folders here, even below one that only root may enter."""
        wanted = [Path(path).resolve() for path in wanted]
        for folder in sorted({above for path in wanted for above in (path, *path.parents)}):
            if folder.stat().st_mode & 0o005 != 0o005:
                inner = {path.relative_to(folder).parts[:1] for path in wanted if path.is_relative_to(folder)}
                names = os.listdir(folder) if () in inner else [name for (name,) in inner]
                self.sh(_REOPEN, folder, *names)

    def close(self):
        self._holder.communicate()


# The shell stays in the folder that the tmpfs covers, and so can still name what is in it.
_REOPEN = """
folder=$1; shift; cd "$folder"
mount -t tmpfs -o mode=755 tmpfs "$folder"
for name; do
    if [ -L "$name" ]; then cp -P "./$name" "$folder"; continue; fi
    if [ -d "$name" ]; then mkdir "$folder/$name"; else touch "$folder/$name"; fi
    mount --no-canonicalize --rbind "./$name" "$folder/$name"
done
"""


class SbxOn(Sbx):
    """A user of a `Machine`."""

    def __init__(self, machine, folder, resolver, uid=0):
        super().__init__(folder, resolver)
        self.env["PATH"] = f"{BIN}:{PATH}"
        self._prefix = machine.prefix(uid)
        if uid != 0:
            # Another user may not write to the checkout, where the measurements go.
            self.env.pop(COVERAGE_SETTINGS, None)

    def run(self, *command, cwd=None, **options):
        return super().run(*self._prefix, "env", "-C", cwd or self.folder, *command, **options)

    def start(self, *arguments, **options):
        return super().start(*arguments, program=[*self._prefix, BIN / "sbx"], **options)
