"""The iptables rules that send a sandbox's TCP and DNS to the daemon, and reject all else that it sends."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from ipaddress import ip_network
from typing import Literal, NamedTuple

from ...policy.errors import SbxError
from ...system import nflog
from ...system.trusted_programs import find_program

FAMILIES = {4: "iptables", 6: "ip6tables"}

_TABLES = ("filter", "nat")
_NEIGHBOUR_DISCOVERY = ("router-solicitation", "neighbour-solicitation", "neighbour-advertisement")
_DHCP_SERVER = {4: 67, 6: 547}
_LISTENING = "0A"


class Ports(NamedTuple):
    """The daemon's listeners on this machine."""

    transparent: int
    forward: int
    dns: int | None = None


class Selector(NamedTuple):
    """The traffic to redirect. Each selector has its own chains, so it is added and removed without the others."""

    kind: Literal["interface", "source", "uid"]
    value: str

    @classmethod
    def interface(cls, text: str) -> Selector:
        if not re.fullmatch(r"\w[\w.-]{0,13}[\w.+-]?", name := text.strip(), re.ASCII):
            raise SbxError(f'"{text}" is not the name of an interface', "ip link, to list them")
        if name == "lo":
            raise SbxError("the loopback interface cannot be redirected", "use --uid for programs on this machine")
        return cls("interface", name)

    @classmethod
    def source(cls, text: str) -> Selector:
        try:
            return cls("source", str(ip_network(text.strip().strip("[]"), strict=False)))
        except ValueError:
            raise SbxError(f'"{text}" is not an address or a range', "write it as 172.18.0.0/24") from None

    @classmethod
    def uid(cls, text: str) -> Selector:
        import pwd

        if re.fullmatch(r"[0-9]{1,10}", name := text.strip()) and int(name) < 0xFFFFFFFF:
            return cls("uid", str(int(name)))
        try:
            return cls("uid", str(pwd.getpwnam(name).pw_uid))
        except KeyError:
            raise SbxError(f'"{text}" is neither a user id nor the name of a user') from None

    @property
    def chain(self) -> str:
        return "SBX-" + hashlib.sha256(str(self).encode()).hexdigest()[:10].upper()

    @property
    def families(self) -> list[int]:
        return [ip_network(self.value).version] if self.kind == "source" else list(FAMILIES)

    @property
    def match(self) -> str:
        return {"interface": "-i ", "source": "-s ", "uid": "-m owner --uid-owner "}[self.kind] + self.value

    def __str__(self) -> str:
        return f"{self.kind} {self.value}"


def commands(selector: Selector, ports: Ports) -> Iterator[str]:
    """What `apply` does on a machine that has no such rules yet, as shell commands."""
    for family in selector.families:
        for table in _TABLES:
            yield from (f"{FAMILIES[family]} -t {table} {line}" for line in _additions(selector, ports, family, table))


def apply(selector: Selector, ports: Ports) -> None:
    """Each table changes in one step, the filter first, so there is no moment at which traffic slips by."""
    for family in _live_families(selector):
        for table in _TABLES:
            _commit(family, table, [*_removals(selector, family, table), *_additions(selector, ports, family, table)])


def remove(selector: Selector) -> bool:
    """Take the selector's rules away, and say whether there were any."""
    found = False
    for family in _live_families(selector):
        for table in reversed(_TABLES):
            if lines := _removals(selector, family, table):
                _commit(family, table, lines)
                found = True
    return found


def listening_users(port: int) -> set[int]:
    """The uids that listen on a TCP port. It reads /proc, as under sudo the user's state folder is not known."""
    users = set()
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table) as lines:
            rows = map(str.split, lines)
            users |= {int(row[7]) for row in rows if row[3] == _LISTENING and row[1].endswith(f":{port:04X}")}
    return users


def _additions(selector: Selector, ports: Ports, family: int, table: str) -> list[str]:
    chain, local = selector.chain, selector.kind == "uid"
    if table == "nat":
        rules, hooks = _redirections(ports), ["OUTPUT"] if local else ["PREROUTING"]
    else:
        rules, hooks = _rejections(ports, family, local), ["OUTPUT"] if local else ["INPUT", "FORWARD"]
    return [
        f"-N {chain}",
        *(f"-A {chain} {rule}" for rule in rules),
        *(f"-I {hook} 1 {selector.match} -j {chain}" for hook in hooks),
    ]


def _redirections(ports: Ports) -> Iterator[str]:
    if ports.dns:
        yield from (f"-p {protocol} --dport 53 -j REDIRECT --to-ports {ports.dns}" for protocol in ("udp", "tcp"))
    yield f"-p tcp --dport {ports.forward} -m addrtype --dst-type LOCAL -j ACCEPT"
    yield f"-p tcp -j REDIRECT --to-ports {ports.transparent}"


def _rejections(ports: Ports, family: int, local: bool) -> Iterator[str]:
    """What passes is handed back with RETURN, so that the machine's other rules still apply to it."""
    here = "-m addrtype --dst-type LOCAL -j RETURN"
    yield "-m conntrack --ctstate ESTABLISHED,RELATED --ctdir REPLY -j RETURN"
    yield from (f"-p tcp --dport {port} {here}" for port in (ports.transparent, ports.forward, ports.dns) if port)
    if ports.dns:
        yield f"-p udp --dport {ports.dns} {here}"
    if not local:
        # A guest cannot keep its address, or find this machine, without these. None of them is routed onward.
        broadcast = "255.255.255.255" if family == 4 else "ff02::1:2"
        yield f"-p udp --dport {_DHCP_SERVER[family]} {here}"
        yield f"-p udp --dport {_DHCP_SERVER[family]} -d {broadcast} -j RETURN"
        for kind in _NEIGHBOUR_DISCOVERY if family == 6 else ():
            yield f"-p ipv6-icmp --icmpv6-type {kind} -m hl --hl-eq 255 -j RETURN"
    yield "-p tcp -j REJECT --reject-with tcp-reset"
    yield f"-m limit --limit 50/second --limit-burst 200 -j NFLOG --nflog-group {nflog.GROUP}"
    yield "-j REJECT"


def _removals(selector: Selector, family: int, table: str) -> list[str]:
    chain = selector.chain
    present = _run(FAMILIES[family], "-w", "-t", table, "-S").splitlines()
    if f"-N {chain}" not in present:
        return []
    jumps = ["-D" + line.removeprefix("-A") for line in present if line.endswith(f" -j {chain}")]
    return [*jumps, f"-F {chain}", f"-X {chain}"]


def _live_families(selector: Selector) -> list[int]:
    return [family for family in selector.families if family == 4 or os.path.exists("/proc/net/if_inet6")]


def _commit(family: int, table: str, lines: list[str]) -> None:
    _run(f"{FAMILIES[family]}-restore", "-w", "--noflush", text="\n".join([f"*{table}", *lines, "COMMIT", ""]))


def _run(name: str, *arguments: str, text: str = "") -> str:
    if (program := find_program(name)) is None:
        raise SbxError(f"{name} is not installed", "install the package iptables")
    done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True, errors="replace")
    if done.returncode and re.search("Permission denied|not permitted|must be root", done.stderr):
        raise SbxError("changing the firewall needs root", "run it with sudo, or see them with: sbx transparent rules")
    if done.returncode:
        raise SbxError(f"{shlex.join([name, *arguments])} failed: {' '.join(done.stderr.split())}")
    return done.stdout
