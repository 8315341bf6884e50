"""Classifying IP addresses: public, private, loopback, link-local, cloud metadata or reserved."""

from __future__ import annotations

from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import Literal, NamedTuple

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network
Kind = Literal["public", "private", "loopback", "link-local", "metadata", "reserved"]

LOOPBACK = (IPv4Address("127.0.0.1"), IPv6Address("::1"))

# The first range that holds an address gives its class.
_RANGES: dict[Kind, str] = {
    "metadata": "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 "
    "fd00:ec2::/32 fd20:ce::254 fd00:c1::a9fe:a9fe",
    "loopback": "127.0.0.0/8 ::1 0.0.0.0/8 ::",
    "link-local": "169.254.0.0/16 fe80::/10",
    "reserved": "224.0.0.0/4 255.255.255.255 ff00::/8",
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 240.0.0.0/4 fc00::/7 fec0::/10",
}


class AddressClass(NamedTuple):
    """An address's class.

    An allow opens a class that `needs_own_rule`, such as loopback or metadata, only if the rule's prefix is at least
    `widest` bits long. So `0.0.0.0/0` does not open 169.254.169.254.
    """

    kind: Kind
    widest: int = 0

    @property
    def needs_own_rule(self) -> bool:
        return self.kind not in ("public", "private")


@lru_cache(maxsize=1)
def _table() -> list[tuple[Kind, Network]]:
    return [(kind, ip_network(text)) for kind, ranges in _RANGES.items() for text in ranges.split()]


def carried(address: Address) -> tuple[Address, ...]:
    """The addresses that this one counts as: itself, or the IPv4 addresses that an IPv6 address embeds.

    `::ffff:127.0.0.1` reaches 127.0.0.1, and must be judged as that.
    """
    if isinstance(address, IPv4Address):
        return (address,)
    if address.teredo:
        return address.teredo
    if address.sixtofour:
        return (address.sixtofour,)
    number = int(address)
    # The prefixes ::/96, ::ffff:0:0/96 and ::ffff:0:0:0/96; then 64:ff9b::/96 and 64:ff9b:1::/48.
    compatible_mapped_or_translated = number > 1 and number >> 32 in (0, 0xFFFF, 0xFFFF0000)
    nat64 = number >> 32 == 0x64FF9B << 64 or number >> 80 == 0x64FF9B0001
    if compatible_mapped_or_translated or nat64:
        return (IPv4Address(number & 0xFFFFFFFF),)
    return (address,)


@lru_cache(maxsize=4096)
def classify(address: Address) -> AddressClass:
    """The class of an address that `carried` returned."""
    holders = [(kind, network) for kind, network in _table() if address in network]
    if not holders:
        return AddressClass("public")
    kind = holders[0][0]
    return AddressClass(kind, min((net.prefixlen for other, net in holders if other != "private"), default=0))
