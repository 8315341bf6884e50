"""Receiving the packets that the firewall rejected, from its NFLOG target."""

from __future__ import annotations

import socket
import struct
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from ..policy.network.addresses import Address
from . import netlink

GROUP = 7428

# From linux/netfilter/nfnetlink_log.h.
_PACKET, _CONFIG = 0x400, 0x401
_COMMAND, _MODE, _THRESHOLD = 1, 2, 5
_BIND, _COPY_PACKET = 1, 2
_PAYLOAD = 9

# Room for the longest IPv4 header and the ports. What a sandbox tried to send is of no interest.
_COPIED_BYTES = 64
_NAMES = {1: "icmp", 17: "udp", 58: "icmp"}


class Packet(NamedTuple):
    """The headers of a rejected packet. `port` is None for a protocol without ports."""

    protocol: str
    source: Address
    destination: Address
    port: int | None


def subscribe() -> socket.socket:
    """Listen in this network namespace. That takes CAP_NET_ADMIN; reading from the socket afterwards does not."""
    sock = netlink.connect(netlink.NETFILTER)
    body = (
        struct.pack("!BBH", socket.AF_UNSPEC, 0, GROUP)
        + netlink.attribute(_COMMAND, bytes([_BIND]))
        + netlink.attribute(_MODE, struct.pack("!IBB", _COPIED_BYTES, _COPY_PACKET, 0))
        + netlink.attribute(_THRESHOLD, struct.pack("!I", 1))
    )
    try:
        netlink.request(sock, _CONFIG, body)
    except OSError:
        sock.close()
        raise
    return sock


def packets(data: bytes) -> Iterator[Packet]:
    """The packets in one read from the socket."""
    for kind, body in netlink.messages(data):
        if kind == _PACKET and (packet := parse(netlink.attributes(body[4:]).get(_PAYLOAD, b""))):
            yield packet


def parse(raw: bytes) -> Packet | None:
    addresses: tuple[Address, Address]
    if len(raw) >= 20 and raw[0] >> 4 == 4:
        number, rest = raw[9], raw[(raw[0] & 0xF) * 4 :]
        addresses = IPv4Address(raw[12:16]), IPv4Address(raw[16:20])
    elif len(raw) >= 40 and raw[0] >> 4 == 6:
        number, rest = raw[6], raw[40:]
        addresses = IPv6Address(raw[8:24]), IPv6Address(raw[24:40])
    else:
        return None
    port = int.from_bytes(rest[2:4]) if number == socket.IPPROTO_UDP and len(rest) >= 4 else None
    return Packet(_NAMES.get(number, f"ip-protocol-{number}"), addresses[0], addresses[1], port)
