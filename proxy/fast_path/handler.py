"""Judging a TLS tunnel from its unread bytes, and giving it to the relay. Whatever is less plain goes to mitmproxy."""

from __future__ import annotations

from contextlib import suppress

from ...egress.attempt import Caller, Reading, Refused, Visit
from ...egress.client import Client
from ...egress.gate import Gate
from ...egress.identity import identify
from ...egress.refusals import ESTABLISHED, fail
from ...egress.routing import choose_route, redirected_visit, tunnel_visit
from ...egress.sniff import Opening, read_opening
from ...egress.sockets import head_of, peek, ready
from ...policy.errors import SbxError
from .connect_line import read_connect
from .first_speaker import FirstSpeaker
from .relay import Relay

# A redirected client that is silent this long is left to mitmproxy, as its server may be the one to speak first.
_HELLO_SECONDS = 0.1


class FastPath:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._relay = Relay(gate)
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
            visit = tunnel_visit(self._gate, caller, request.target)
        except SbxError:
            # The secrets or the settings do not load. The addons meet the same error, and answer with it.
            return False
        if visit.proxy != "forward-bypass":
            return False
        try:
            await self._gate.open(visit)
        except Exception as error:
            if caller.trusts_ca and isinstance(error, Refused):
                return False
            reply = fail(self._gate, visit, error)
            client.socket.recv(len(head))
            client.socket.send(reply.encode())
            return True
        assert visit.socket
        client.tunnel = visit
        self._gate.watch(visit, client.hang_up)
        client.socket.recv(len(head))
        client.socket.send(ESTABLISHED)
        if not await self._first_speaker.is_client(client.socket, visit.socket):
            return False
        opening = await peek(client.socket, _tls_opening)
        return opening is not None and self._hand_on(client, visit, opening)

    async def _redirected(self, client: Client) -> bool:
        assert client.destination
        if not await ready(client.socket, timeout=_HELLO_SECONDS):
            return False
        opening = await peek(client.socket, _tls_opening)
        if not opening or opening.server_name is None or not (caller := self._caller(client)):
            return False
        try:
            visit = redirected_visit(self._gate, caller, *client.destination, opening.server_name)
        except Refused:
            return False
        if self._gate.reading(visit):
            return False
        try:
            await self._gate.open(visit)
        except Exception as error:
            if not caller.trusts_ca:
                fail(self._gate, visit, error)
            return not caller.trusts_ca
        client.tunnel = visit
        return self._hand_on(client, visit, opening)

    def _caller(self, client: Client, authorization: str | None = None) -> Caller | None:
        with suppress(Refused):
            snapshot, redirected = self._gate.refresh(), client.destination is not None
            caller = client.caller or identify(snapshot, client.peer, authorization, redirected=redirected)
            self._gate.crowd.claim(client.seat, caller.sandbox)
            return caller
        return None

    def _hand_on(self, client: Client, visit: Visit, opening: Opening) -> bool:
        # If the policy changed while the client was silent, the addons judge the tunnel again.
        if opening.kind != "tls" or visit.snapshot is not self._gate.snapshot:
            return False
        try:
            choose_route(visit, opening, Reading.NONE)
        except Exception as error:
            fail(self._gate, visit, error)
            return True
        self._gate.record(visit)
        self._relay.carry(visit, client.seat, client.socket)
        client.relayed = True
        return True


def _connect_head(data: bytes) -> bytes | None:
    """The head of a CONNECT; empty as soon as the request is known to be something else."""
    return head_of(data) if b"CONNECT ".startswith(data[:8]) else b""


def _tls_opening(data: bytes) -> Opening | None:
    return read_opening(data) if data[:1] in (b"", b"\x16") else Opening("other")
