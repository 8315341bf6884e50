"""The ssh agent that a sandbox sees. It runs in the launcher, and passes what is allowed on to the user's agent."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress

from ...policy.errors import SbxError
from ...policy.model import Decision, Verdict, built_in_refusal, failure
from ...policy.text import printable
from ...store.log import writer as log_writer
from ...store.log.events import Event, EventType
from . import wire
from .agent_filter import FAILURE, LIST_KEYS, AgentFilter, GitSignature, Harmless, Login, Refused, Request
from .logins import LoginJudge

SOCKET_NAME = "agent.sock"

# OpenSSH's agent has the same bound.
_MAX_MESSAGE_BYTES = 256 << 10
_MAX_CONNECTIONS = 64
_MAX_REPORTED = 5
_FIRST_ANSWER_SECONDS = 10
_KEYS_ANSWER = 12
_RULE = "ssh-agent"


def keys_of(agent: str) -> list[bytes]:
    """The public keys that the user's agent holds."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_FIRST_ANSWER_SECONDS)
            connection.connect(agent)
            answer = wire.Reader(_ask(connection, LIST_KEYS))
        count = answer.number() if answer.byte() == _KEYS_ANSWER else 0
        return [key for key, _comment in ((answer.string(), answer.string()) for _ in range(count))]
    except (OSError, wire.MalformedError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else "it gave no answer"
        raise SbxError(f"the ssh agent at {printable(agent)} cannot be used: {cause}", "ssh-add -l") from None


class AgentServer:
    """A listening socket in `folder`, for the user's agent whose socket is `agent`."""

    def __init__(self, folder: str, agent: str, sandbox: str, logins: LoginJudge) -> None:
        self._agent, self._sandbox, self._logins = agent, sandbox, logins
        self._refusals: dict[str, None] = {}
        self._free = threading.Semaphore(_MAX_CONNECTIONS)
        self._listener = socket.socket(socket.AF_UNIX)
        # A socket's address is limited to about 100 bytes, which the full path may exceed.
        here = os.open(folder, os.O_PATH)
        try:
            self._listener.bind(f"/proc/self/fd/{here}/{SOCKET_NAME}")
        finally:
            os.close(here)
        self._listener.listen(socket.SOMAXCONN)

    def start(self) -> None:
        """Serve until the launcher ends."""
        threading.Thread(target=self._accept, name="ssh-agent", daemon=True).start()

    def report(self) -> Iterator[str]:
        """The agent's protocol cannot give a reason, so the user hears it when the run ends."""
        return (f"the ssh agent refused {text}" for text in list(self._refusals))

    def _accept(self) -> None:
        while self._free.acquire():
            threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        requests = AgentFilter()
        # Whichever side hangs up or breaks the framing, the client sees its connection end.
        with client, socket.socket(socket.AF_UNIX) as agent, suppress(OSError, wire.MalformedError):
            agent.connect(self._agent)
            while True:
                message = _receive(client)
                client.sendall(wire.string(_ask(agent, message) if self._allows(requests, message) else FAILURE))
        self._free.release()

    def _allows(self, requests: AgentFilter, message: bytes) -> bool:
        try:
            return self._decide(requests.read(message))
        except Exception as error:
            return self._record(failure(error), "command", "ssh-agent request")

    def _decide(self, request: Request) -> bool:
        match request:
            case Harmless():
                return True
            case GitSignature():
                return self._record(Decision(Verdict.ALLOW, _RULE), "command", "ssh-agent sign for git")
            case Refused(what, reason):
                return self._record(built_in_refusal(_RULE, reason), "command", f"ssh-agent {what}")
            case Login(user, host_key):
                target, decision = self._logins.decide(host_key)
                if target is None:
                    return self._record(decision, "command", "ssh-agent login")
                return self._record(decision, "network", str(target), f"login as {user}")

    def _record(self, decision: Decision, kind: EventType, subject: str, detail: str = "") -> bool:
        log_writer.append([Event.of(decision, self._sandbox, kind, subject, "ssh-agent", detail=detail)])
        if not decision.allowed and len(self._refusals) < _MAX_REPORTED:
            what = f"a login to {subject}" if kind == "network" else "a request"
            self._refusals[printable(f"{what}: {decision.reason}")] = None
        return decision.allowed


def _ask(agent: socket.socket, message: bytes) -> bytes:
    agent.sendall(wire.string(message))
    return _receive(agent)


def _receive(connection: socket.socket) -> bytes:
    if (size := int.from_bytes(_exactly(connection, 4))) > _MAX_MESSAGE_BYTES:
        raise wire.MalformedError
    return _exactly(connection, size)


def _exactly(connection: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (piece := connection.recv(size - len(data))):
            raise wire.MalformedError
        data += piece
    return bytes(data)
