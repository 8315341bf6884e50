"""The one place where a host is brought to its normal form, before any rule sees it."""

from __future__ import annotations

import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from ..errors import SbxError
from ..text import printable
from .addresses import Address

LOCALHOST = "localhost"
HOST_ALIAS = "host.docker.internal"

_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMBER = re.compile(r"0x[0-9a-f]*|[0-9]+")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(?:[^/?#\\]*@)?([^/?#\\]*)(.*)", re.DOTALL)
_SCHEME_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22}


class HostError(SbxError):
    """A host or a host pattern that cannot be read. The message quotes it, without any login."""

    def __init__(self, text: str, cause: str, remedy: str = "") -> None:
        # What stands before an @ may be a password.
        super().__init__(f'"{printable(text.rpartition("@")[2], 100)}" {cause}', remedy)


class Target(NamedTuple):
    """A host in normal form, and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{bracketed(self.host)}:{self.port}"


class Url(NamedTuple):
    """A URL in three parts. `authority` is the host and port without any login, and `rest` all that follows."""

    scheme: str
    authority: str
    rest: str


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def is_localhost(host: str) -> bool:
    return host == LOCALHOST or host.endswith(f".{LOCALHOST}")


def split_url(text: str) -> Url | None:
    found = _URL.fullmatch(text)
    return Url(found[1].lower(), found[2], found[3]) if found else None


def split_port(text: str) -> tuple[str, int | None]:
    """Split `host:port`. An IPv6 address needs brackets to take a port."""
    host, colon, port = text.rpartition(":")
    if not colon or text.endswith("]") or (":" in host and not host.endswith("]") and "/" not in host):
        return text, None
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 65536):
        raise HostError(text, "has no valid port", "use one port from 1 to 65535, or none for every port")
    return host, int(port)


def to_ascii(name: str) -> str:
    """Lower case, no final dot, and Punycode for each label that needs it."""
    if not name.isascii():
        import idna

        try:
            labels = idna.uts46_remap(name, std3_rules=False).split(".")
        except idna.IDNAError:
            raise HostError(name, "is not a valid international name") from None
        name = ".".join(label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels)
    return name.lower().removesuffix(".")


def normalise_host(text: str) -> str:
    if len(text) > 1024:
        raise HostError(text, "is too long for a host name")
    bare = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    if ":" in bare:
        return _ipv6(bare)
    name = to_ascii(bare)
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise HostError(text, "is not a valid host name")
    if _NUMBER.fullmatch(name.rpartition(".")[2]):
        return _ipv4(name)
    return LOCALHOST if name == HOST_ALIAS else name


def parse_target(text: str, default_port: int = 443) -> Target:
    """Read a host, `host:port` or a URL as a person would type it."""
    text = text.strip()
    url = split_url(text)
    host, port = split_port(url.authority if url else text.partition("/")[0])
    if url and port is None and (port := _SCHEME_PORTS.get(url.scheme)) is None:
        raise HostError(url.authority, f"needs a port, as the scheme {url.scheme} has no known one")
    return Target(normalise_host(host), port or default_port)


@lru_cache(maxsize=4096)
def as_address(host: str) -> Address | None:
    """The address that a host in normal form spells, or None for a name."""
    return ip_address(host) if ":" in host or host.rpartition(".")[2].isdigit() else None


def _ipv6(text: str) -> str:
    try:
        address = IPv6Address(text)
    except ValueError:
        raise HostError(text, "is not a valid IPv6 address") from None
    if address.scope_id:
        raise HostError(text, "has a zone, which is not supported")
    return str(address.ipv4_mapped or address)


def _ipv4(name: str) -> str:
    """Read one to four decimal, octal or hexadecimal parts, as inet_aton and browsers do."""
    try:
        *leading, last = [_number(part) for part in name.split(".")]
        return str(IPv4Address(bytes(leading) + last.to_bytes(4 - len(leading))))
    except (ValueError, OverflowError):
        raise HostError(name, "is not a valid IPv4 address") from None


def _number(part: str) -> int:
    if not _NUMBER.fullmatch(part):
        raise ValueError(part)
    if part.startswith("0x"):
        return int(part[2:] or "0", 16)
    return int(part, 8 if part.startswith("0") else 10)
