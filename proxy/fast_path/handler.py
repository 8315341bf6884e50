"""Judging a TLS tunnel from its unread bytes, and giving it to the relay. All other traffic goes to mitmproxy."""

from __future__ import annotations

from contextlib import suppress

from ...egress.attempt import Attempt, Caller, Inspection, Refused
from ...egress.client import Client
from ...egress.gate import EgressGate
from ...egress.identity import identify
from ...egress.refusals import ESTABLISHED, fail
from ...egress.routing import choose_route, redirected_attempt, tunnel_attempt
from ...egress.sniff import SniffResult, sniff_protocol
from ...egress.sockets import head_of, peek, ready
from ...policy.errors import SbxError
from .abandoned_dials import WatchedDials
from .connect_line import read_connect
from .first_speaker import FirstSpeaker
from .relay import Relay

# A redirected client that is silent this long is left to mitmproxy, as its server may be the one to speak first.
_HELLO_SECONDS = 0.1


class FastPath:
    """The handler of TLS tunnels that need no decryption. It judges them with the same `EgressGate` as the addons.

    It only peeks at a client's bytes until it is sure, so it can still leave the client to mitmproxy.
    """

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate
        self._relay = Relay(gate)
        self._dials = WatchedDials(gate)
        self._first_speaker = FirstSpeaker()

    def close(self) -> None:
        self._first_speaker.close()
        self._relay.close()

    async def take(self, client: Client) -> bool:
        """Relay or refuse a client. False leaves it to mitmproxy, with `client.tunnel` set if its CONNECT is done."""
        return await (self._redirected(client) if client.destination else self._forward(client))

    async def _forward(self, client: Client) -> bool:
        head = await peek(client.socket, _connect_head)
        if (
            not head
            or not (request := read_connect(head))
            or not (caller := self._caller(client, request.authorization))
        ):
            return False
        try:
            attempt = tunnel_attempt(self._gate, caller, request.target)
        except SbxError:
            # The secrets or the settings do not load. The addons meet the same error, and answer with it.
            return False
        try:
            await self._dials.open_tunnel(attempt, client.socket)
        except Exception as error:
            # A client that trusts our CA is refused by the addons, inside TLS, where it can read the reason.
            # They also hold one that waits for approval.
            if (caller.trusts_ca and isinstance(error, Refused)) or self._gate.may_wait(error):
                return False
            reply = fail(self._gate, attempt, error)
            client.socket.recv(len(head))
            client.socket.send(reply.encode())
            return True
        assert attempt.socket
        client.tunnel = attempt
        self._gate.watch(attempt, client.hang_up)
        client.socket.recv(len(head))
        client.socket.send(ESTABLISHED)
        if attempt.inspection or not await self._first_speaker.is_client(client.socket, attempt.socket):
            return False
        sniffed = await peek(client.socket, _sniff_tls)
        return sniffed is not None and self._give_to_relay(client, attempt, sniffed)

    async def _redirected(self, client: Client) -> bool:
        assert client.destination
        if not await ready(client.socket, timeout=_HELLO_SECONDS):
            return False
        sniffed = await peek(client.socket, _sniff_tls)
        if not sniffed or sniffed.server_name is None or not (caller := self._caller(client)):
            return False
        try:
            attempt = redirected_attempt(self._gate, caller, *client.destination, sniffed.server_name)
        except Refused:
            return False
        if self._gate.inspection(attempt):
            return False
        try:
            await self._dials.open_tunnel(attempt, client.socket)
        except Exception as error:
            if caller.trusts_ca or self._gate.may_wait(error):
                return False
            fail(self._gate, attempt, error)
            return True
        client.tunnel = attempt
        return self._give_to_relay(client, attempt, sniffed)

    def _caller(self, client: Client, authorization: str | None = None) -> Caller | None:
        """None for a client that is unknown or over its limit. The addons refuse it, or wait for its issuer's keys."""
        with suppress(Refused):
            snapshot, redirected = self._gate.refresh(), client.destination is not None
            caller = client.caller or identify(
                snapshot, client.peer, authorization, redirected=redirected, tokens=self._gate.tokens
            )
            self._gate.limiter.claim(client.slot, caller.sandbox)
            return caller
        return None

    def _give_to_relay(self, client: Client, attempt: Attempt, sniffed: SniffResult) -> bool:
        # If the policy changed while the client was silent, the addons judge the tunnel again.
        if sniffed.kind != "tls" or attempt.snapshot is not self._gate.snapshot:
            return False
        try:
            choose_route(attempt, sniffed, Inspection.NONE)
        except Exception as error:
            fail(self._gate, attempt, error)
            return True
        self._gate.record(attempt)
        self._relay.carry(attempt, client.slot, client.socket)
        client.relayed = True
        return True


def _connect_head(data: bytes) -> bytes | None:
    """The head of a CONNECT; empty as soon as the request is known to be something else."""
    return head_of(data) if b"CONNECT ".startswith(data[:8]) else b""


def _sniff_tls(data: bytes) -> SniffResult | None:
    return sniff_protocol(data) if data[:1] in (b"", b"\x16") else SniffResult("other")
