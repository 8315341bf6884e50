"""Linux's running processes as a tree, and which of them holds the client's end of a TCP connection.

All of it is read from /proc. A process that ends meanwhile, or that may not be looked into, holds nothing. So does
every process on a system that has no /proc.
"""

from __future__ import annotations

import errno
import os
import struct
import time
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from .os_errors import ignoring
from .processes import Process

Endpoint = tuple[IPv4Address | IPv6Address, int]

_GONE_OR_HIDDEN = (errno.ENOENT, errno.ESRCH, errno.EACCES, errno.EPERM, errno.EINVAL)
# Places in /proc/PID/stat, counted from the field after the program's name.
_STATE, _PARENT, _START_TIME = 0, 1, 19
# Places in a row of /proc/PID/net/tcp.
_LOCAL, _REMOTE, _INODE = 1, 2, 9
_MAX_COMMAND_LINE = 1 << 20


class Connection(NamedTuple):
    """A TCP connection that this process has accepted.

    `destination` is where the client connected to, before any redirection. `inode` is that of the accepted socket. It
    tells this connection from one with the same addresses in another network namespace.
    """

    source: Endpoint
    destination: Endpoint
    inode: int


class ProcessTree:
    """The processes that were running at one moment."""

    def __init__(self) -> None:
        self.processes: list[Process] = []
        self._children: dict[int, list[Process]] = {}
        for pid in filter(str.isdigit, _listing("/proc")):
            fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            if fields and fields[_STATE] not in (b"Z", b"X"):
                self.processes.append(process := Process(int(pid), int(fields[_START_TIME])))
                self._children.setdefault(int(fields[_PARENT]), []).append(process)

    def family(self, process: Process) -> list[Process]:
        """A process and its descendants."""
        found = [process]
        for parent in found:
            # An ID that was used again while /proc was read could otherwise make a circle.
            found += (child for child in self._children.get(parent.pid, ()) if child != process)
        return found


def command_line(process: Process) -> list[str]:
    return os.fsdecode(_read(f"/proc/{process.pid}/cmdline", _MAX_COMMAND_LINE)).removesuffix("\0").split("\0")


def start_time(process: Process) -> float:
    """The Unix time at which a process started."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + process.started / os.sysconf("SC_CLK_TCK")


def holds(processes: Iterable[Process], connection: Connection) -> bool:
    """Whether one of these processes has the client's socket of a connection open."""
    client_inodes: dict[str, set[int]] = {}
    for process in processes:
        if sockets := _socket_inodes(process.pid):
            namespace = _link(f"/proc/{process.pid}/ns/net")
            if not client_inodes.get(namespace):
                client_inodes[namespace] = _client_inodes(process.pid, connection)
            if sockets & client_inodes[namespace] and process.is_alive():
                return True
    return False


def _socket_inodes(pid: int) -> set[int]:
    links = (_link(f"/proc/{pid}/fd/{name}") for name in _listing(f"/proc/{pid}/fd"))
    return {int(link[len("socket:[") : -1]) for link in links if link.startswith("socket:[")}


def _client_inodes(pid: int, connection: Connection) -> set[int]:
    """The inode of the client's socket, if the connection lies in the network namespace of this process."""
    port = b":%04X " % connection.source[1]
    tables = (_read(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6"))
    rows = [line.split() for table in tables for line in table.splitlines() if port in line]
    if not any(int(row[_INODE]) == connection.inode for row in rows):
        return set()
    wanted = (connection.source, connection.destination)
    return {int(row[_INODE]) for row in rows if (_endpoint(row[_LOCAL]), _endpoint(row[_REMOTE])) == wanted}


def _endpoint(field: bytes) -> Endpoint:
    """The kernel prints an address as 32-bit numbers in the machine's own byte order."""
    digits, _, port = field.partition(b":")
    numbers = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    address = ip_address(struct.pack(f"={len(numbers)}I", *numbers))
    return getattr(address, "ipv4_mapped", None) or address, int(port, 16)


def _listing(folder: str) -> list[str]:
    with ignoring(*_GONE_OR_HIDDEN):
        return os.listdir(folder)
    return []


def _read(path: str, limit: int = -1) -> bytes:
    with ignoring(*_GONE_OR_HIDDEN), open(path, "rb") as file:
        return file.read(limit)
    return b""


def _link(path: str) -> str:
    with ignoring(*_GONE_OR_HIDDEN):
        return os.readlink(path)
    return ""
