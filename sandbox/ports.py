"""Publishing a port of a running sandbox on the host. `linux/forwarder.py` carries the connections."""

from __future__ import annotations

import errno
import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from typing import NamedTuple

from ..policy.errors import SbxError
from ..store import live_runs
from ..system.listeners import LOOPBACKS, listen, listen_on_loopback
from .linux import network
from .linux.forwarder import Mapping

_SPEC = re.compile(r"(?:(?:(\[[^]]*\]|[^:]+):)?(\d{0,9}):)?(\d{1,9})(?:/(\w+))?", re.ASCII)
_FORMS = "write PORT, HOST_PORT:PORT or ADDRESS:HOST_PORT:PORT, as in 3000, 8080:3000 or [::1]:8080:3000"


class Spec(NamedTuple):
    """A port as the user names it: `[[ADDRESS:]HOST_PORT:]PORT`.

    With no `address` it is on both loopback addresses. With no `host_port` the host uses the sandbox's number, and
    with 0 any that is free.
    """

    address: str | None
    host_port: int | None
    port: int

    @classmethod
    def parse(cls, text: str) -> Spec:
        if not (found := _SPEC.fullmatch(text.strip().lower())):
            raise SbxError(f'"{text[:80]}" is not a port to publish', _FORMS)
        address, host_text, port_text, protocol = found.groups()
        if protocol not in (None, "tcp"):
            raise SbxError(f"only TCP ports can be published, not {protocol[:80]}", f"leave /{protocol[:80]} out")
        # An empty HOST_PORT, as in 127.0.0.1::3000, is Docker's way to ask for any free one.
        host_port, port = None if host_text is None else int(host_text or 0), int(port_text)
        if not 0 < port < 65536 or (host_port or 0) > 65535:
            raise SbxError(f'"{text.strip()}" names a port that is not between 1 and 65535', _FORMS)
        network.refuse_own_port(port)
        return cls(None if address in (None, "localhost") else _address(address), host_port, port)

    def covers(self, mapping: Mapping) -> bool:
        return (
            self.port == mapping.sandbox_port
            and self.host_port in (None, 0, mapping.host_port)
            and self.address in (None, mapping.host_ip)
        )


class Opened(NamedTuple):
    """The host's listening sockets for one `port` of a sandbox."""

    port: int
    listeners: list[socket.socket]

    @property
    def mapping(self) -> Mapping:
        address, host_port = self.listeners[0].getsockname()[:2]
        return Mapping(address, host_port, self.port)


@contextmanager
def opening(specs: Sequence[Spec]) -> Iterator[list[Opened]]:
    """Take all of these ports on the host, or none. Those that `publish` has not passed on are freed afterwards."""
    with ExitStack() as stack:
        yield [Opened(spec.port, list(map(stack.enter_context, _listen(spec)))) for spec in dict.fromkeys(specs)]


def publish(run_folder: str, opened: Sequence[Opened]) -> None:
    for port, listeners in opened:
        live_runs.ask_forwarder(run_folder, {"op": "publish", "port": port}, listeners)
        for sock in listeners:
            sock.close()


def unpublish(run_folder: str, mappings: Sequence[Mapping]) -> None:
    live_runs.ask_forwarder(run_folder, {"op": "unpublish", "ports": mappings})


def published(run_folder: str) -> list[Mapping]:
    with suppress(live_runs.RunEnded):
        answer, _ = live_runs.ask_forwarder(run_folder, {"op": "list"})
        return [Mapping(*fields) for fields in answer["ports"]]
    return []


def is_published(spec: Spec, mappings: Sequence[Mapping]) -> bool:
    """Whether publishing `spec` would ask for just what is there already."""
    host_port = spec.port if spec.host_port is None else spec.host_port
    return Mapping(spec.address or LOOPBACKS[0], host_port, spec.port) in mappings


def host_side(mapping: Mapping) -> str:
    return _endpoint(mapping.host_ip, mapping.host_port)


def exposure(mapping: Mapping) -> str | None:
    """The warning for a port that is not on loopback."""
    if ip_address(mapping.host_ip).is_loopback:
        return None
    return f"other machines can reach {host_side(mapping)}, and the policy does not judge what the sandbox answers them"


def _address(text: str) -> str:
    try:
        return str(ip_address(text.strip("[]")))
    except ValueError:
        raise SbxError(f'"{text[:80]}" is not an IP address', _FORMS) from None


def _endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def _listen(spec: Spec) -> list[socket.socket]:
    host_port = spec.port if spec.host_port is None else spec.host_port
    try:
        return [listen(spec.address, host_port)] if spec.address else listen_on_loopback(host_port)
    except OSError as error:
        where = _endpoint(spec.address or "localhost", host_port)
        another = f"choose another port of the host with --publish HOST_PORT:{spec.port}; 0 picks a free one"
        if error.errno == errno.EADDRINUSE:
            raise SbxError(f"{where} is already in use{_holder(host_port)}", another) from None
        if error.errno == errno.EACCES:
            raise SbxError(f"only root may listen on {where}", another) from None
        if error.errno == errno.EADDRNOTAVAIL:
            raise SbxError(f"{spec.address} is not an address of this machine", "leave it out, for loopback") from None
        raise SbxError(f"cannot listen on {where}: {os.strerror(error.errno or errno.EINVAL)}") from None


def _holder(host_port: int) -> str:
    for run in live_runs.load_all():
        if any(mapping.host_port == host_port for mapping in published(run.folder)):
            return f", by the sandbox {run.sandbox}"
    return ""
