"""Logging the UDP, ICMP and other packets that the firewall rejected."""

from __future__ import annotations

import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from functools import partial

import structlog

from ...egress.attempt import Caller, Refused
from ...egress.dns_history import HOST_ADDRESS
from ...egress.errors import log_os_error
from ...egress.gate import EgressGate
from ...egress.identity import STRANGER, identify
from ...policy.model import built_in_refusal
from ...policy.network.hosts import LOCALHOST, Target, bracketed
from ...store.log.events import Event
from ...system import nflog
from ..runtime import Runtime
from ..stream_server import when_readable

log = structlog.get_logger()


@asynccontextmanager
async def log_rejected(runtime: Runtime) -> AsyncIterator[None]:
    """For the rules of `sbx transparent apply`, which are in the daemon's own network namespace."""
    with ExitStack() as stack:
        if "transparent" in runtime.options.listeners:
            try:
                sock = stack.enter_context(nflog.subscribe())
            except OSError as error:
                remedy = "give CAP_NET_ADMIN to one daemon of this machine"
                log.warning("rejected UDP and ICMP will not be logged", cause=error.strerror, remedy=remedy)
            else:
                stack.enter_context(record_packets(runtime.gate, sock))
        yield


def record_packets(gate: EgressGate, sock: socket.socket, caller: Caller | None = None) -> AbstractContextManager[None]:
    """`sock` is from `nflog.subscribe`. With a `caller`, every packet is that sandbox's."""
    return when_readable(sock, partial(_read, gate, sock, caller))


def _read(gate: EgressGate, sock: socket.socket, caller: Caller | None) -> None:
    try:
        message = sock.recv(1 << 16)
    except BlockingIOError:
        return
    except OSError as error:
        # The kernel reports an overflow of the socket's buffer as an error, and goes on.
        log_os_error("some rejected packets were not logged", error)
        return
    for packet in nflog.packets(message):
        gate.recorder.record(_event(gate, packet, (caller or _sender(gate, packet)).sandbox))


def _sender(gate: EgressGate, packet: nflog.Packet) -> Caller:
    try:
        return identify(gate.refresh(), str(packet.source), redirected=True)
    except Refused:
        return STRANGER


def _event(gate: EgressGate, packet: nflog.Packet, sandbox: str) -> Event:
    address = packet.destination
    unnamed = LOCALHOST if address == HOST_ADDRESS else str(address)
    host = next(iter(gate.dns_history.names(sandbox, address)), unnamed)
    decision = built_in_refusal("protocol-blocked", f"{packet.protocol} is always blocked")
    place = bracketed(host) if packet.port is None else str(Target(host, packet.port))
    return Event.of(decision, sandbox, "network", place, "network", detail=str(address))
