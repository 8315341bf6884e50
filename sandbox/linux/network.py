"""A sandbox's network: only `lo`, with every route leading into it and from there to sockets that the daemon holds."""

from __future__ import annotations

import errno
import socket
import struct
import subprocess
from collections.abc import Collection
from ipaddress import ip_address
from pathlib import Path

from ...policy.errors import SbxError
from ...system import netlink, nflog
from ...system.os_errors import ignoring

# Above the range that the kernel hands out, and far from the ports of development servers.
FORWARD_PORT, TRANSPARENT_PORT, DNS_PORT = 61080, 61081, 61053
_OWN_PORTS = {53, FORWARD_PORT, TRANSPARENT_PORT, DNS_PORT}
FORWARD_ADDRESS = f"127.0.0.1:{FORWARD_PORT}"

# With no address but loopback, resolvers conclude that there is no network. The first is RFC 7600's dummy address.
_OWN_ADDRESSES = {socket.AF_INET: "192.0.0.8", socket.AF_INET6: "fd73:6278::8"}
_LOOPBACKS = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}

_RULES = f"""
table inet sbx {{
    chain steer {{
        type nat hook output priority -100;
        meta l4proto {{ tcp, udp }} th dport 53 redirect to :{DNS_PORT}
        ip daddr {{ 127.0.0.0/8, {_OWN_ADDRESSES[socket.AF_INET]} }} return
        ip6 daddr {{ ::1, {_OWN_ADDRESSES[socket.AF_INET6]} }} return
        meta l4proto tcp redirect to :{TRANSPARENT_PORT}
    }}
    chain refuse {{
        type filter hook output priority 0;
        ip daddr {{ 127.0.0.0/8, {_OWN_ADDRESSES[socket.AF_INET]} }} accept
        ip6 daddr {{ ::1, {_OWN_ADDRESSES[socket.AF_INET6]} }} accept
        meta l4proto tcp reject with tcp reset
        limit rate 50/second burst 200 packets log group {nflog.GROUP}
        reject
    }}
}}
"""

# Let the command use any port on its own loopback, and let `ping` get far enough to be refused and logged.
_SETTINGS = {"ip_unprivileged_port_start": "0", "ping_group_range": "0 0"}
# A container may keep /proc/sys read-only, and a kernel may lack a setting. No protection depends on either.
_NOT_SETTABLE = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOENT, errno.EINVAL)
# What a kernel says when it has no IPv6, or has it switched off.
_NO_IPV6 = (errno.EOPNOTSUPP, errno.EAFNOSUPPORT, errno.EACCES, errno.EPERM, errno.ENODEV, errno.ENOBUFS, errno.EINVAL)

# From linux/rtnetlink.h.
_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 20, 24
_LO, _UP, _NO_DAD, _LOCAL = 1, 1, 2, 2
_MAIN_TABLE, _STATIC, _UNICAST, _OUT_INTERFACE, _PREFERRED_SOURCE = 254, 4, 1, 4, 7


def own_names(hostname: str) -> list[str]:
    """The sandbox's names besides `localhost`, for NO_PROXY. A dev server may print any of them in its URL."""
    # Clients match a name as a suffix, so a sandbox named `dev` would take a whole domain off the forward proxy.
    named = [hostname] if "-" in hostname and "." not in hostname else []
    return ["0.0.0.0", "127.0.0.0/8", _OWN_ADDRESSES[socket.AF_INET], *named]


def refuse_own_port(port: int, host_ports: Collection[int] = ()) -> None:
    """These lead to the proxy, so whoever reached one from the host would have the sandbox's rules and secrets."""
    if port in host_ports:
        raise SbxError(f"port {port} of this sandbox leads to the host, and cannot be published", "use another port")
    if port in _OWN_PORTS:
        raise SbxError(f"port {port} is the proxy's own in a sandbox, and cannot be published", "use another port")


def set_up(nft: str, host_ports: Collection[int] = ()) -> list[tuple[str, socket.socket]]:
    """Set up a new network namespace, and give its listening sockets, each with its role.

    On `host_ports`, loopback leads to the proxy as any other address does, and so to the host if the policy allows.
    """
    families = _add_routes()
    for name, value in _SETTINGS.items():
        with ignoring(*_NOT_SETTABLE):
            Path("/proc/sys/net/ipv4", name).write_text(value)
    rules = _RULES + _leading_to_host(host_ports)
    done = subprocess.run([nft, "-f", "-"], input=rules, capture_output=True, text=True, env={})
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0]
        raise SbxError(f"nft could not load the sandbox's rules: {cause}", "check that the kernel has nftables and NAT")
    sockets = [("forward", _listen(socket.AF_INET, socket.SOCK_STREAM, FORWARD_PORT)), ("rejected", nflog.subscribe())]
    for family in families:
        sockets.append(("transparent", _listen(family, socket.SOCK_STREAM, TRANSPARENT_PORT)))
        sockets += [("dns", _listen(family, kind, DNS_PORT)) for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)]
    return sockets


def _leading_to_host(ports: Collection[int]) -> str:
    return "".join(
        f"insert rule inet sbx steer {loopback} tcp dport {port:d} redirect to :{TRANSPARENT_PORT}\n"
        for port in sorted(set(ports) - _OWN_PORTS)
        for loopback in ("ip daddr 127.0.0.1", "ip6 daddr ::1")
    )


def _add_routes() -> list[socket.AddressFamily]:
    """Gives the address families that work."""
    with netlink.connect(netlink.ROUTE) as kernel:
        netlink.request(kernel, _NEW_LINK, struct.pack("=BxHiII", socket.AF_UNSPEC, 0, _LO, _UP, _UP))
        _route_all(kernel, socket.AF_INET)
        try:
            _route_all(kernel, socket.AF_INET6)
        except OSError as error:
            if error.errno not in _NO_IPV6:
                raise
            return [socket.AF_INET]
    return [socket.AF_INET, socket.AF_INET6]


def _route_all(kernel: socket.socket, family: socket.AddressFamily) -> None:
    own = ip_address(_OWN_ADDRESSES[family])
    address = struct.pack("=BBBBI", family, own.max_prefixlen, _NO_DAD, 0, _LO) + netlink.attribute(_LOCAL, own.packed)
    netlink.request(kernel, _NEW_ADDRESS, address, netlink.CREATE)
    route = (
        struct.pack("=8BI", family, 0, 0, 0, _MAIN_TABLE, _STATIC, 0, _UNICAST, 0)
        + netlink.attribute(_OUT_INTERFACE, struct.pack("=I", _LO))
        + netlink.attribute(_PREFERRED_SOURCE, own.packed)
    )
    netlink.request(kernel, _NEW_ROUTE, route, netlink.CREATE)


def _listen(family: socket.AddressFamily, kind: socket.SocketKind, port: int) -> socket.socket:
    sock = socket.socket(family, kind)
    sock.bind((_LOOPBACKS[family], port))
    if kind == socket.SOCK_STREAM:
        sock.listen(socket.SOMAXCONN)
    return sock
