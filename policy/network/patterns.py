"""Host patterns: names, wildcards, addresses and ranges, each with an optional port."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Literal, NamedTuple

from .addresses import Network
from .hosts import HostError, as_address, bracketed, normalise_host, split_port, split_url, to_ascii

_GLOB_LABEL = re.compile(r"(?:[a-z0-9_?*-]|\[!?[a-z0-9_-]+\])+")
_GLOB_CHARS = re.compile(r"[*?\[]")


class HostPattern(NamedTuple):
    kind: Literal["everything", "name", "wildcard", "range"]
    host: str
    port: int | None = None
    network: Network | None = None

    def __str__(self) -> str:
        host = self.host if "/" in self.host else bracketed(self.host)
        return host if self.port is None else f"{host}:{self.port}"

    def matches_name(self, name: str) -> bool:
        """Whether a wildcard covers a name. `*` stays within a label; a leading `**.` is any number, even none."""
        globs, labels = self.host.split("."), name.split(".")
        if globs[0] == "**":
            del globs[0]
            labels = labels[-len(globs) :]
        return len(globs) == len(labels) and all(map(fnmatchcase, labels, globs))


def parse_pattern(text: str) -> HostPattern:
    text = text.strip()
    if url := split_url(text):
        if url.rest not in ("", "/"):
            raise HostError(
                url.authority,
                "is given as a URL with a path, but a network rule covers a whole host",
                f'write "{url.authority}"; to cover some paths only, give the rule methods and paths',
            )
        text = url.authority
    host, port = split_port(text.removesuffix("/"))
    if host == "**":
        return HostPattern("everything", host, port)
    if "/" in host:
        return _range(host, port)
    if ":" in host and not host.startswith("["):
        raise HostError(text, "is ambiguous without brackets", "write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT")
    if host.startswith("."):
        raise HostError(text, "starts with a dot", f'write "**{host}" for the domain and all below it')
    if ":" not in host and _GLOB_CHARS.search(host):
        return HostPattern("wildcard", _wildcard(host), port)
    if re.search(r"[\s,]", host):
        raise HostError(text, "holds a space or a comma", "give each host as an entry of its own")
    if re.fullmatch(r"\d{1,5}(\.\d+){0,2}", host):
        remedy = "write an address in full, a range as 10.1.0.0/16, and two ports as a.example:80,a.example:443"
        raise HostError(text, "is a number, not a host", remedy)
    host = normalise_host(host)
    address = as_address(host)
    return HostPattern("name", host, port) if address is None else HostPattern("range", host, port, ip_network(address))


def _range(text: str, port: int | None) -> HostPattern:
    bare = text.replace("[", "").replace("]", "")
    try:
        network = ip_network(bare, strict=False)
    except ValueError:
        raise HostError(
            text,
            "is neither a host nor an address range",
            "write a host without its path, or a range such as 10.0.0.0/8",
        ) from None
    if ip_network(bare.partition("/")[0]).network_address != network.network_address:
        raise HostError(text, "has bits set beyond its prefix", f'write "{network}", or the address alone')
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        network = IPv4Network((mapped, network.prefixlen - 96))
    return HostPattern("range", str(network), port, network)


def _wildcard(text: str) -> str:
    if text == "*":
        raise HostError(text, "is not a host pattern", 'write "**" for every host')
    if any(not label.isascii() and _GLOB_CHARS.search(label) for label in text.split(".")):
        raise HostError(text, "has a wildcard inside an international label, which can never match")
    host = to_ascii(text)
    labels = host.removeprefix("**.").split(".")
    if any("**" in label for label in labels):
        raise HostError(text, 'may have "**" only as its first label', 'write "**.example.com", or "*" for one label')
    if len(host) > 253 or not all(map(_GLOB_LABEL.fullmatch, labels)):
        raise HostError(text, "is not a valid host pattern")
    if any(low > high for group in re.findall(r"\[.*?\]", host) for low, high in re.findall(r"(\w)-(\w)", group)):
        raise HostError(text, "can never match, as a range in it runs backwards")
    if labels[-1].isdigit() or (labels[0].isdigit() and all(re.fullmatch(r"[\d*?]+", label) for label in labels)):
        raise HostError(text, "can never match, as wildcards cover names only", "write a range such as 10.0.0.0/8")
    return host
