"""Host patterns: names, wildcards, addresses and ranges, each with an optional port."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Literal, NamedTuple

from .addresses import Network
from .hosts import HOST_ALIAS, HostError, as_address, bracketed, normalise_host, split_port, split_url, to_ascii

# The addresses to which a hosts file sends the names that it blocks.
SINK_ADDRESSES = ("0.0.0.0", "127.0.0.1", "0", "::", "::1")

_GLOB_LABEL = re.compile(r"(?:[a-z0-9_?*-]|\[!?[a-z0-9_-]+\])+")
_GLOB_CHARS = re.compile(r"[*?\[]")
# What a line of a pasted list has, and a single pattern has not.
_LIST_SYNTAX = re.compile(r"""\s|^[#!;|"']|^@@|^//|\^$""")
# The quotes, dashes, bullets and arrows of word processors and web pages. Encoded as an international name, a host
# with one of these would be valid, and would never match the host that was meant.
_TYPOGRAPHY = re.compile(
    r"[\u00ab\u00bb\u2010-\u2023\u2025-\u2027\u2030-\u205e\u2190-\u22ff\u25a0-\u25ff\u3008-\u3011]"
)
# The usual entries of a long list, when they are in normal form already. Others take the long way, to the same result.
_PORT = r"(?::(?P<port>[1-9][0-9]{0,3}))?"
_USUAL_NAME = re.compile(rf"(?P<host>(?:\*\*?\.)?(?:[a-z0-9_-]{{1,63}}\.)+[a-z][a-z0-9_-]{{0,62}}){_PORT}")
_OCTET = r"(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_USUAL_IPV4 = re.compile(rf"{_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}(?:/(?P<prefix>3[0-2]|[12]?[0-9]))?{_PORT}")


class HostPattern(NamedTuple):
    """A rule's resource in normal form. With no `port` it covers every port. Only a `range` has a `network`."""

    kind: Literal["everything", "name", "wildcard", "range"]
    host: str
    port: int | None = None
    network: Network | None = None

    def __str__(self) -> str:
        host = self.host if "/" in self.host else bracketed(self.host)
        return host if self.port is None else f"{host}:{self.port}"

    @property
    def is_one_host(self) -> bool:
        return self.kind == "name" or (self.kind == "range" and "/" not in self.host)

    def matches_name(self, name: str) -> bool:
        """Whether a wildcard covers a name. `*` stays within a label; a leading `**.` is any number, even none."""
        globs, labels = self.host.split("."), name.split(".")
        if globs[0] == "**":
            del globs[0]
            labels = labels[-len(globs) :]
        return len(globs) == len(labels) and all(map(fnmatchcase, labels, globs))

    def covers_name(self, name: str) -> bool:
        """Whether a pattern of any kind covers a name other than `localhost`, on some port."""
        if self.kind != "wildcard":
            return self.kind == "everything" or self.host == name
        return self.matches_name(name)


def normal_form(text: str) -> str:
    """The same as `str(parse_pattern(text))`, but quick enough for a million entries."""
    return text if _usual_name(text) or _is_usual_ipv4(text) else str(_parse_any(text))


def parse_pattern(text: str) -> HostPattern:
    """Check one pattern and bring it to normal form. The error for a pasted line says what to write in its place."""
    if usual := _usual_name(text):
        host, port = usual.groups()
        return HostPattern("wildcard" if host[0] == "*" else "name", host, int(port) if port else None)
    return _parse_any(text)


def _usual_name(text: str) -> re.Match[str] | None:
    return _USUAL_NAME.fullmatch(text) if len(text) <= 253 and not text.startswith(HOST_ALIAS) else None


def _is_usual_ipv4(text: str) -> bool:
    if not (usual := _USUAL_IPV4.fullmatch(text)):
        return False
    return not usual["prefix"] or not int.from_bytes(map(int, usual.groups()[:4])) & 0xFFFFFFFF >> int(usual["prefix"])


def _parse_any(text: str) -> HostPattern:
    text = text.strip()
    if _LIST_SYNTAX.search(text):
        raise _pasted_line_error(text)
    if url := split_url(text):
        if url.rest not in ("", "/"):
            raise HostError(
                url.authority,
                "is given as a URL with a path, but a network rule covers a whole host",
                f'write "{url.authority}"; to cover some paths only, give the rule methods and paths',
            )
        text = url.authority
    if mark := _TYPOGRAPHY.search(text):
        remedy = "take it out, or write a plain - if it stands for a hyphen"
        raise HostError(text, f"holds the typographic mark {mark[0]} (U+{ord(mark[0]):04X})", remedy)
    if "," in text or ";" in text:
        raise HostError(text, "holds a comma or a semicolon", "give each host as an entry of its own")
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
    if re.fullmatch(r"\d{1,5}(\.\d+){0,2}\.?", host):
        remedy = "write an address in full, a range as 10.1.0.0/16, and two ports as a.example:80,a.example:443"
        raise HostError(text, "is a number, not a host", remedy)
    host = normalise_host(host)
    address = as_address(host)
    return HostPattern("name", host, port) if address is None else HostPattern("range", host, port, ip_network(address))


def _pasted_line_error(text: str) -> HostError:
    # A URL's path and query may hold a token, so they are not quoted.
    shown = re.sub(r"(://[^/?#\s]*)\S*", r"\1", text)
    if len(text.splitlines()) > 1:
        return HostError(shown, "holds several lines", "give each host as an entry of its own, without comments")
    if text.startswith(("#", "!", ";", "//")):
        return HostError(shown, "is a comment, not a host", "take it out of the list, or put it outside the quotes")
    if text.startswith("@@"):
        return HostError(shown, "is an adblock exception", "take it out, as no allow makes an exception to a deny")
    if text.startswith("|") or text.endswith("^"):
        domain = re.match(r"\|\|([\w.-]+)", text)
        remedy = f'write "**.{domain[1] if domain else "example.com"}" for the domain and all below it'
        return HostError(shown, "is an adblock filter", remedy)
    if text.startswith(('"', "'")):
        return HostError(shown, "holds quotes", "give each host as an entry of its own, without them")
    if re.search(r"\s#", text):
        return HostError(shown, "holds a comment", "give the host alone, and put the comment outside the quotes")
    first, *others = shown.split()
    if first in SINK_ADDRESSES and others:
        return HostError(
            shown, "is a line of a hosts file", "give each name as an entry of its own, without the address"
        )
    return HostError(shown, "holds a space", "give each host as an entry of its own")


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
