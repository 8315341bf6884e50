"""Taking a Postgres client from its first message to its session. Its password is a placeholder."""

from __future__ import annotations

import asyncio
import base64
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ...credentials.postgres.kind import LOGIN_SEPARATOR, SERVICE
from ...credentials.postgres.url import PostgresUrl, parse_url
from ...egress.api_calls import Senders
from ...egress.attempt import Attempt, Caller, Refused, Unreachable
from ...egress.client import Client
from ...egress.gate import EgressGate
from ...egress.identity import STRANGER, await_keys, identify, socket_address
from ...egress.refusals import fail
from ...policy.errors import SbxError
from ...policy.model import built_in_refusal, error_refusal
from ...policy.network.hosts import Target
from ...system import process_tree
from . import messages
from .login import Connection, TurnedDown, log_in, secure
from .messages import BAD_LOGIN, CANNOT_CONNECT, PROTOCOL_VIOLATION, REFUSED, Fatal, message, read_message
from .session import READ_ONLY_SETTING, Login, Session, needs_read_only_mode

LOGIN_SECONDS = 60
_ASK_FOR_PASSWORD, _LOGGED_IN = message(b"R", (3).to_bytes(4)), message(b"R", bytes(4))
_UNKNOWN_LOGIN = built_in_refusal(
    "unknown-placeholder", "no stored Postgres URL has this password", "use the URL that `sbx env` or `sbx run` gives"
)


class _Cancellable(NamedTuple):
    """What it takes to cancel a session's statement on its real server."""

    attempt: Attempt
    url: PostgresUrl
    key: bytes


class PostgresServer:
    """The daemon's side of every Postgres connection. It knows each session by the key that its client cancels with."""

    def __init__(self, gate: EgressGate, upstream_cas: Sequence[str]) -> None:
        self._gate, self._upstream_cas = gate, upstream_cas
        self._sessions: dict[bytes, _Cancellable] = {}

    async def serve(self, client: Client) -> None:
        source, inode = client.socket.getpeername(), os.fstat(client.socket.fileno()).st_ino
        ends = process_tree.Connection((socket_address(source[0]), source[1]), client.listener, inode)
        near = Connection(*await asyncio.open_connection(sock=client.socket))
        with ExitStack() as stack:
            stack.callback(near.writer.close)
            try:
                await self._serve(client, near, Senders(lambda: ends), stack)
            except (Fatal, TurnedDown) as error:
                near.writer.write(error.message)
            except TimeoutError:
                near.writer.write(Fatal(CANNOT_CONNECT, f"the login took over {LOGIN_SECONDS} seconds").message)
            except EOFError:
                # One side hung up in the middle of the login, as psql does before it asks for a password.
                return

    async def _serve(self, client: Client, near: Connection, senders: Senders, stack: ExitStack) -> None:
        async with asyncio.timeout(LOGIN_SECONDS):
            code, body = await _first_message(near)
            if code == messages.CANCEL:
                await self._cancel(body)
                return
            parameters = _parameters(near, code, body)
            near.writer.write(_ASK_FOR_PASSWORD)
            password = (await read_message(near.reader))[1].partition(b"\0")[0].decode(errors="replace")
            attempt, url = await self._admit(client, password, stack)
            login = Login(
                attempt, parameters.setdefault(b"database", url.database.encode()).decode(errors="replace"), False
            )
            if needs_read_only_mode(self._gate.api_policy(attempt.caller), login):
                # The last of two values counts, and is also what RESET and DISCARD go back to.
                login = login._replace(is_read_only=True)
                parameters.pop(READ_ONLY_SETTING, None)
                parameters[READ_ONLY_SETTING] = b"on"
            far = await self._connect(attempt, url, parameters, stack)

        def on_key(key: bytes) -> bytes:
            """The process number stays, as clients compare it with that of a notification."""
            self._sessions[own := key[:4] + os.urandom(4)] = _Cancellable(attempt, url, key)
            stack.callback(self._sessions.pop, own, None)
            return own

        self._gate.watch(attempt, far.writer.transport.abort)
        near.writer.write(_LOGGED_IN)
        await Session(self._gate, login, senders, on_key).run(near, far)

    async def _admit(self, client: Client, password: str, stack: ExitStack) -> tuple[Attempt, PostgresUrl]:
        """Find the sandbox and its stored URL, have the network rules judge the server, and connect to it."""
        placeholder, *proxy_login = password.split(LOGIN_SEPARATOR)
        address, port = client.listener
        attempt = Attempt(STRANGER, Target(str(address), port), "forward", forwarded=True)
        try:
            attempt.caller = await self._caller(client, proxy_login)
            stored = self._gate.secrets.current().secrets_for(attempt.caller.sandbox)
            secret = next(
                (one for one in stored if one.is_for_service(SERVICE) and one.placeholder == placeholder), None
            )
            if secret is None:
                raise Refused(_UNKNOWN_LOGIN)
            try:
                url = parse_url(await self._gate.secret_values.value(secret))
            except SbxError as error:
                raise Refused(
                    error_refusal("secret-unavailable", f"the secret cannot be read: {error}", error.remedy)
                ) from None
            attempt.target = url.server
            stack.callback(self._gate.release, attempt)
            await self._gate.open_tunnel(attempt)
        except (Refused, Unreachable, SbxError) as error:
            text = " ".join(fail(self._gate, attempt, error).body.split())
            is_of_login = isinstance(error, Refused) and error.decision.rule in (_UNKNOWN_LOGIN.rule, "unknown-sandbox")
            raise Fatal(
                BAD_LOGIN if is_of_login else REFUSED if isinstance(error, Refused) else CANNOT_CONNECT, text
            ) from None
        return attempt, url

    async def _caller(self, client: Client, proxy_login: list[str]) -> Caller:
        authorization = f"Basic {base64.b64encode(':'.join(proxy_login).encode()).decode()}" if proxy_login else None
        if authorization and not client.caller:
            await await_keys(self._gate.refresh, self._gate.tokens, authorization)
        snapshot = self._gate.refresh()
        caller = client.caller or identify(snapshot, client.peer, authorization, tokens=self._gate.tokens)
        self._gate.limiter.claim(client.slot, caller.sandbox)
        return caller

    async def _connect(
        self, attempt: Attempt, url: PostgresUrl, parameters: dict[bytes, bytes], stack: ExitStack
    ) -> Connection:
        assert attempt.socket
        try:
            far = await secure(attempt.socket, url, self._upstream_cas)
            attempt.socket = None
            stack.callback(far.writer.close)
            await log_in(far, url, parameters)
        except (Fatal, TurnedDown, OSError, EOFError) as error:
            cause = (
                str(error) if isinstance(error, Fatal | TurnedDown) else f"the login failed ({type(error).__name__})"
            )
            fail(self._gate, attempt, Unreachable(cause))
            raise error if isinstance(error, Fatal | TurnedDown) else Fatal(CANNOT_CONNECT, cause) from None
        self._gate.record(attempt)
        return far

    async def _cancel(self, key: bytes) -> None:
        """A request to cancel has no login and gets no answer. The key alone shows whose it is."""
        if session := self._sessions.get(key):
            with suppress(Fatal), await self._gate.connect(session.attempt.child()) as sock:
                far = await secure(sock, session.url, self._upstream_cas)
                try:
                    far.writer.write(message(b"", messages.CANCEL.to_bytes(4) + session.key))
                    # The server hangs up once it has acted, and the client waits for that in turn.
                    await far.reader.read(1)
                finally:
                    far.writer.transport.abort()


async def _first_message(client: Connection) -> tuple[int, bytes]:
    """The hop to the proxy is not encrypted, and a client may ask for each of the two ways once."""
    for _ in range(3):
        body = (await read_message(client.reader, is_first=True))[1]
        if (code := int.from_bytes(body[:4])) not in (messages.SSL_REQUEST, messages.GSS_REQUEST):
            return code, body[4:]
        client.writer.write(b"N")
    raise Fatal(PROTOCOL_VIOLATION, "the client keeps asking for encryption")


def _parameters(client: Connection, version: int, body: bytes) -> dict[bytes, bytes]:
    """The settings to log in with. A client that asks for a newer minor version is told to speak 3.0."""
    texts = body.split(b"\0")
    if version >> 16 != messages.PROTOCOL >> 16 or texts[-2:] != [b"", b""] or len(texts) % 2 or not all(texts[:-2:2]):
        raise Fatal(PROTOCOL_VIOLATION, "the first message is not that of Postgres's protocol 3")
    # The names of settings are alike in any letter case.
    given = {name.lower(): value for name, value in zip(texts[:-2:2], texts[1:-2:2], strict=True)}
    if given.pop(b"replication", b"off").lower() not in (b"off", b"false", b"no", b"0"):
        raise Fatal(REFUSED, "a replication connection cannot be checked against the rules")
    extensions = [name for name in given if name.startswith(b"_pq_.")]
    if extensions or version != messages.PROTOCOL:
        unknown = b"".join(name + b"\0" for name in extensions)
        client.writer.write(message(b"v", messages.PROTOCOL.to_bytes(4) + len(extensions).to_bytes(4) + unknown))
    return {name: value for name, value in given.items() if name not in (*extensions, b"user") and value}
