"""Keeping the tables by which a sandbox's shims pass unmatched calls without starting the guard.

The tables lie in the sandbox's read-only runtime folder. The launcher writes them from outside, through a descriptor,
and takes the rules from the daemon, as the guard does. They hold only under a short *lease*, which is renewed each time
that the daemon confirms the rules. So if the daemon or the launcher stops, or anything here fails, the shims go back
to asking the guard about every call.
"""

from __future__ import annotations

import json
import os
import shlex
import socket
import sys
import time
from collections.abc import Iterable
from typing import Any

from ..guard import diagnostics
from ..guard.integrations.shim_table import render_table
from ..guard.protocol import decode_policy
from ..guard.rules.triggers import triggers_for
from ..policy.errors import SbxError
from ..store import files, paths, rule_changes
from ..store.daemon import control_client
from .layout import RUNTIME
from .linux import kernel
from .linux.stage import StagingArea

# The role of the socket on which the launcher gets the folder. It is not passed on to the daemon.
ROLE = "shim-tables"
LEASE_SECONDS = 1.5

_FOLDER = f"{RUNTIME}/tables"
# No tool's name starts with a dot.
_LEASE, _CHANGED, _DRAFT = ".lease", ".changed", ".draft"
_MAX_MESSAGE = 1 << 17
# The only clock that sh can read without starting a program. Without its dot, it counts hundredths of a second.
_LEASE_TEST = """\
read -r _safebox_now _safebox_idle < /proc/uptime && _safebox_now=${{_safebox_now%.*}}${{_safebox_now#*.}} &&
  [ "$_safebox_now" -ge {start} ] && [ "$_safebox_now" -lt {end} ]
"""
_NO_LEASE = "false\n"


def consultation(tool: str) -> str:
    """The sh with which a shim consults its table. The lease comes first, so the table is at least as new as it."""
    lease, table = f"{_FOLDER}/{_LEASE}", shlex.quote(f"{_FOLDER}/{tool}")
    return f"[ -s {lease} ] && [ {lease} -nt {_FOLDER}/{_CHANGED} ] && . {lease} 2>/dev/null && . {table}"


def hand_over(stage: StagingArea, tools: Iterable[str]) -> socket.socket:
    """Make the tables' folder, and give a socket from which the launcher can take it, with the names of the tools."""
    changed = stage.write(f"{_FOLDER}/{_CHANGED}", b"")
    kernel.cover(changed, rule_changes.marker())
    folder = os.open(os.path.dirname(changed), os.O_RDONLY | os.O_DIRECTORY)
    sender, receiver = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with sender:
        socket.send_fds(sender, [json.dumps(list(tools)).encode()], [folder])
    os.close(folder)
    return receiver


class TableKeeper:
    """The writer of one run's tables and of their lease."""

    def __init__(self, sandbox: str) -> None:
        self._sandbox = sandbox
        self._folder = -1
        self._tools: list[str] = []
        self._version = ""
        self._rules: Any = None
        self._shipped = _shipped_stamps()
        self._has_given_up = False

    def take_over(self, receiver: socket.socket) -> None:
        """Take what `hand_over` sent."""
        with receiver:
            message, (self._folder,), _, _ = socket.recv_fds(receiver, _MAX_MESSAGE, 1)
        os.set_inheritable(self._folder, False)
        self._tools = json.loads(message)

    def renew(self) -> None:
        """Bring the tables up to date and extend their lease, or else let it run out."""
        if self._has_given_up or not self._tools:
            return
        try:
            self._renew()
        except SbxError:
            # The daemon does not answer. The guard says so to each command that it then refuses.
            return
        except OSError as error:
            self._has_given_up = True
            print(f"warning: guarded tools will start more slowly in this run: {error}", file=sys.stderr)
        except Exception as error:
            self._has_given_up = True
            diagnostics.report_internal_error(error)

    def _renew(self) -> None:
        if _shipped_stamps() != self._shipped:
            # After an upgrade in place, the guard has other packs and other code than this process.
            self._has_given_up = True
            return
        uptime, asked_at = time.clock_gettime(time.CLOCK_BOOTTIME), time.time_ns()
        request = {"op": "command-rules", "sandbox": self._sandbox, "version": self._version}
        with control_client.held_call(request, timeout=LEASE_SECONDS) as reply:
            rules = reply.get("rules", self._rules)
        if rules != self._rules:
            self._write(_LEASE, _NO_LEASE)
            self._write_tables(rules)
        self._version, self._rules = reply["version"], rules
        if rules is not None:
            lease = _LEASE_TEST.format(start=int(uptime * 100), end=int((uptime + LEASE_SECONDS) * 100))
            self._write(_LEASE, lease, asked_at)

    def _write_tables(self, rules: Any) -> None:
        if rules is not None:
            policy = decode_policy(rules)
            for tool in self._tools:
                self._write(tool, render_table(triggers_for(tool, policy)))

    def _write(self, name: str, text: str, time_ns: int = 0) -> None:
        with open(os.open(_DRAFT, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644, dir_fd=self._folder), "wb") as draft:
            draft.write(text.encode())
        os.utime(_DRAFT, ns=(time_ns, time_ns), dir_fd=self._folder)
        os.rename(_DRAFT, name, src_dir_fd=self._folder, dst_dir_fd=self._folder)


def _shipped_stamps() -> list[files.Stamp]:
    listed = (path for folder in ("commands", "shell") for path in files.listing(paths.shipped(folder), ".toml"))
    return list(map(files.stamp, listed))
