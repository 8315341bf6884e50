"""Starting a sandbox.

The launcher forks. The child enters new user, mount and network namespaces, where it is root. It sets up routes and
firewall rules, makes the listening sockets, sends them to the launcher for the daemon, stages the sandbox's own files,
forks the port forwarder, and becomes bubblewrap. That builds the file tree, enters a further user namespace, from which
the rules cannot be changed, drops every capability and runs `init.py`, which starts the command.
"""

from __future__ import annotations

import errno
import json
import marshal
import os
import pwd
import signal
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

from ...policy.errors import SbxError
from ...store import files, live_runs
from ...store.daemon import info as daemon_info
from ...system.os_errors import ignoring
from .. import failures, ports, requirements
from ..layout import RUNTIME, Layout
from ..supervisor import Supervisor
from ..terminal import Terminal
from . import forwarder, init, kernel, network, seccomp, xdg_open
from .stage import BIN, StagingArea, python

CA_BUNDLE = f"{RUNTIME}/ca-bundle.pem"
BROWSER = f"{BIN}/xdg-open"

Sockets = list[tuple[str, socket.socket]]
# Adds files to the sandbox from inside its namespaces, and gives any sockets that it made there.
InstallFiles = Callable[[StagingArea], Sockets]

_ORDERS = f"{RUNTIME}/orders"
_BROWSER_SOCKET = f"{RUNTIME}/browser.sock"
_BROWSER_NAMES = ("xdg-open", "sensible-browser", "x-www-browser")
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--as-pid-1", "--die-with-parent"),
)
# The host's own device files, which bubblewrap shows inside.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
# The sender's credentials share the room that this makes for descriptors.
_MAX_SOCKETS = 64
# struct ucred: a process ID, a user ID and a group ID.
_CREDENTIALS = struct.Struct("iII")
# The real program would edit a policy in the sandbox's own home folder, and seem to have worked.
_SBX_INSIDE = """#!/bin/sh
echo "error: this is a sandbox, and its policy and log are out of reach" >&2
echo "  try: have a person run this command outside it" >&2
exit 1
"""


class Plan(NamedTuple):
    """All that a sandbox will have. The command starts in `folder`; `bwrap` and `nft` are those programs' paths."""

    hostname: str
    command: list[str]
    variables: dict[str, str]
    folder: str
    layout: Layout
    home_files: dict[str, str]
    ca_bundle: str
    bwrap: str
    nft: str
    host_ports: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()


class _Inherited(NamedTuple):
    """What the launcher opens for its child: the far end of their channel, the run's two sockets, and a pipe.

    Only the launcher holds the other end of `lifeline`, so the forwarder sees when it has ended.
    """

    channel: socket.socket
    joiners: socket.socket
    port_requests: socket.socket
    lifeline: int

    def close(self) -> None:
        for sock in (self.channel, self.joiners, self.port_requests):
            sock.close()
        os.close(self.lifeline)


def stage_folder() -> str:
    """The mount point of each sandbox's `StagingArea`. The host sees it empty, as each mounts in its own namespace."""
    return os.path.realpath(files.make_private(daemon_info.run_path("stage")))


def launch(
    plan: Plan,
    install_files: InstallFiles,
    serve: Callable[[Sockets], None],
    *,
    name: str | None = None,
    publish: Sequence[ports.Opened] = (),
    on_built: Callable[[int], None] = lambda _pid: None,
) -> int:
    """Run the command, and give its exit status or raise `Interrupted`.

    It starts once `serve` has been given the sandbox's sockets. `name` is the sandbox's, where that is not its host
    name. The ports in `publish` lead into the sandbox from its start. `on_built` is given the host's ID of the
    sandbox's process 1, just before the command starts.
    """
    terminal = Terminal.open()
    with live_runs.new_folder() as folder:
        pid, channel, lifeline = _fork(plan, install_files, terminal, folder)
        supervisor = Supervisor(channel, terminal)
        try:
            serve(_receive_sockets(channel))
            if first_pid := _await_first_process(channel):
                on_built(first_pid)
                ports.publish(folder, publish)
                live_runs.announce(folder, name or plan.hostname, os.path.basename(plan.command[0]), first_pid)
            # If bubblewrap failed, this still shows what it wrote to the terminal.
            supervisor.run()
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
        finally:
            channel.close()
            os.close(lifeline)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if not first_pid:
        raise SbxError("bubblewrap could not build the sandbox", "sbx doctor")
    if interrupt := supervisor.interrupt():
        raise interrupt
    return status if status >= 0 else 128 - status


def _fork(
    plan: Plan, install_files: InstallFiles, terminal: Terminal | None, folder: str
) -> tuple[int, socket.socket, int]:
    """Gives the child's process ID, and the launcher's ends of the channel and of the lifeline."""
    channel, far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    watched, lifeline = os.pipe()
    joiners, port_requests = (live_runs.listen(folder, one) for one in (live_runs.EXEC_SOCKET, live_runs.PORTS_SOCKET))
    inherited = _Inherited(far_end, joiners, port_requests, watched)
    if (pid := os.fork()) == 0:
        channel.close()
        _child(plan, install_files, inherited, terminal)
    inherited.close()
    return pid, channel, lifeline


def _await_first_process(channel: socket.socket) -> int | None:
    """Wait until the sandbox is built. Gives the host's ID of its process 1, which the kernel adds to the message."""
    message, attached, _, _ = channel.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
    return int(_CREDENTIALS.unpack(attached[0][2])[0]) if message == init.READY else None


def _receive_sockets(channel: socket.socket) -> Sockets:
    message, descriptors, _, _ = socket.recv_fds(channel, 65536, _MAX_SOCKETS)
    report = json.loads(message) if message else {"error": "the sandbox's set-up was killed", "remedy": ""}
    if "error" in report:
        raise SbxError(report["error"], report["remedy"])
    return [(role, socket.socket(fileno=fd)) for role, fd in zip(report["roles"], descriptors, strict=True)]


def _child(plan: Plan, install_files: InstallFiles, inherited: _Inherited, terminal: Terminal | None) -> NoReturn:
    channel, joiners = inherited.channel, inherited.joiners.fileno()
    try:
        # Out of the terminal's reach: the launcher decides which signals go on.
        os.setsid()
        arguments, sockets = _set_up(plan, install_files, terminal, joiners)
        forwarder.start(inherited.port_requests, inherited.lifeline, plan.host_ports)
        filter_file = os.memfd_create("seccomp")
        os.pwrite(filter_file, seccomp.program(os.uname().machine), 0)
        report = json.dumps({"roles": [role for role, _ in sockets]})
        socket.send_fds(channel, [report.encode()], [sock.fileno() for _, sock in sockets])
        if terminal:
            terminal.replace_streams()
        _pass_only(filter_file, channel.fileno(), joiners)
        first = [*python(init.__file__), str(channel.fileno()), _ORDERS]
        os.execve(plan.bwrap, ["bwrap", *arguments, "--seccomp", str(filter_file), "--", *first], {})
    except Exception as error:
        known = failures.explain(error, "the sandbox could not be set up")
        channel.send(json.dumps({"error": str(known), "remedy": known.remedy}).encode())
    finally:
        os._exit(1)


def _set_up(
    plan: Plan, install_files: InstallFiles, terminal: Terminal | None, joiners: int
) -> tuple[list[str], Sockets]:
    uid, gid, accounts = os.geteuid(), os.getegid(), _accounts(plan.variables)
    folder = stage_folder()
    try:
        kernel.enter_namespaces()
        stage = StagingArea(folder, plan.layout)
    except OSError as error:
        raise requirements.no_namespaces(error.strerror or "") from None
    os.chdir("/")
    for device in _DEVICES if uid == 0 else ():
        kernel.freeze(device)
    listeners = network.set_up(plan.nft, plan.host_ports)
    sockets = [*listeners, ("browser", stage.listen(_BROWSER_SOCKET)), *install_files(stage)]
    for name in _BROWSER_NAMES:
        stage.write_script(f"{BIN}/{name}", xdg_open.__file__, _BROWSER_SOCKET)
    stage.write(f"{BIN}/sbx", _SBX_INSIDE, 0o755)
    for name, text in plan.home_files.items():
        stage.write_home(name, text)
    stage.write(CA_BUNDLE, plan.ca_bundle)
    system_files = {
        **dict.fromkeys(_SYSTEM_BUNDLES, plan.ca_bundle),
        "/etc/resolv.conf": "nameserver 127.0.0.1\n",
        "/etc/hosts": "".join(f"127.0.0.1 {name}\n::1 {name}\n" for name in ("localhost", plan.hostname)),
        "/etc/hostname": f"{plan.hostname}\n",
        "/etc/passwd": accounts,
    }
    for path, text in system_files.items():
        stage.replace(path, text)
    on_terminal = terminal.streams[0] if terminal else None
    stage.write(_ORDERS, marshal.dumps((plan.command, plan.variables, on_terminal, joiners)), 0o600)
    identity = ("--uid", str(uid), "--gid", str(gid), "--hostname", plan.hostname, "--chdir", plan.folder)
    return [*_ISOLATION, *identity, *plan.layout.arguments(stage.write(f"{RUNTIME}/empty", b"", 0o444))], sockets


def user_name() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.geteuid()).pw_name
    return "sandbox"


def _accounts(variables: dict[str, str]) -> str:
    """The user may be known only to a directory service, and ssh takes the home folder from here, not from HOME."""
    uid, home = os.geteuid(), variables["HOME"]
    lines = {0: "root:x:0:0::/root:/bin/sh", 65534: "nobody:x:65534:65534::/nonexistent:/bin/false"}
    lines[uid] = f"{user_name()}:x:{uid}:{os.getegid()}::{home}:{variables.get('SHELL', '/bin/sh')}"
    return "\n".join([*lines.values(), ""])


def _pass_only(*kept: int) -> None:
    """Have every other descriptor closed at exec, since what the caller left open might be a way to the host."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        # The listing includes its own descriptor, which is closed by now.
        with ignoring(errno.EBADF):
            os.set_inheritable(descriptor, descriptor <= 2 or descriptor in kept)
