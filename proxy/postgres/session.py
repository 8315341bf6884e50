"""A logged-in session: every statement is judged on its way to the server, and all else streams.

A refused message is not dropped, but swapped for one that the server is sure to fail on, and that error is then
reworded. So the server itself fails the transaction, skips to the next Sync and keeps its answers in order.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...apis.decide import ApiDecision, ApiPolicy
from ...apis.denials import explanation
from ...apis.running import RunningCommand
from ...egress import api_calls
from ...egress.attempt import Attempt
from ...egress.gate import EgressGate
from ...egress.statements import MAX_SQL_BYTES, Reading, Statement, decide_sql, read_sql
from ...egress.waits import CallWaits, has_hung_up
from ...policy.model import Verdict
from .login import Connection
from .messages import PROTOCOL_VIOLATION, REFUSED, Fatal, Framer, Held, error, message

READ_ONLY_SETTING = b"default_transaction_read_only"
MAX_PREPARED = 10_000

_CHUNK_BYTES = 256 << 10
_NAME_BYTES = 1024
# The server knows a prepared statement by this much of its name.
_SIGNIFICANT_BYTES = 63
_LARGE_SQL_BYTES = 16 << 10
_MAX_UNANSWERED = 1000
# A call of a function by its number counts as a write. The exceptions open, close, read and seek in a large object,
# and have the same numbers on every server.
_FUNCTION_CALL = Reading((Statement(("select",), writes=True),))
_READING_FUNCTIONS = (952, 953, 954, 956, 958, 3170, 3171)
# In these encodings a byte of a character may look like a backslash, so the scanner would end a string elsewhere.
_UNREADABLE_ENCODINGS = (b"SJIS", b"SHIFT_JIS_2004", b"BIG5", b"GBK", b"GB18030", b"UHC", b"JOHAB")


class Login(NamedTuple):
    """What a session was opened for. `is_read_only` says that the server's own read-only mode is on."""

    attempt: Attempt
    database: str
    is_read_only: bool


def needs_read_only_mode(policy: ApiPolicy, login: Login) -> bool:
    """Whether a rule blocks all writes. One that only asks must leave the server able to carry them out."""
    decided = decide_sql(policy, _FUNCTION_CALL, login.attempt.target, login.database)
    return policy.rules.has_read_only_rule("postgres") and any(one.decision.verdict is Verdict.DENY for one in decided)


def _two_strings(held: Held) -> tuple[bytes, bytes]:
    """The strings that a message begins with. A missing one is empty."""
    first, second, *_ = [*held.body.split(b"\0", 2), b""]
    return first, second


class Session:
    """The two directions between a client and its server. `on_key` swaps the server's key for cancelling."""

    def __init__(
        self, gate: EgressGate, login: Login, senders: api_calls.Senders, on_key: Callable[[bytes], bytes]
    ) -> None:
        self._gate, self._login, self._on_key = gate, login, on_key
        self._client: Connection | None = None
        self._waits = CallWaits(gate, senders, lambda: not self._client or has_hung_up(self._client.writer))
        self._marker = f"sbx_refused_{os.urandom(8).hex()}_".encode()
        self._refusals: dict[bytes, str] = {}
        self._count = 0
        self._prepared: dict[bytes, Reading] = {}
        self._checked: ApiPolicy | None = None
        self._to_client = Framer({b"E": 64 << 10, b"S": 64 << 10, b"K": 512})

    async def run(self, client: Connection, server: Connection) -> None:
        """Return when either side has finished. Raises `Fatal` if the session cannot safely go on."""
        self._client = client
        tasks = [
            asyncio.create_task(self._upwards(client, server)),
            asyncio.create_task(self._downwards(server, client)),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            # A client that has finished sending may still be reading its answers.
            if tasks[0] in done and not tasks[0].exception() and server.writer.can_write_eof():
                server.writer.write_eof()
                done = {tasks[1]}
            await asyncio.gather(*done)
        except Fatal:
            if self._to_client.is_between_messages:
                raise
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _upwards(self, client: Connection, server: Connection) -> None:
        held = {b"Q": MAX_SQL_BYTES + 1, b"P": MAX_SQL_BYTES + 1, b"B": _NAME_BYTES, b"C": _NAME_BYTES, b"F": 4}
        framer = Framer(held)
        while data := await client.reader.read(_CHUNK_BYTES):
            self._gate.refresh()
            self._gate.count(self._login.attempt, len(data), 0)
            pieces = []
            for piece in framer.feed(data):
                if isinstance(piece, Held) and (swapped := await self._swap_if_refused(piece)):
                    framer.drop_rest()
                    pieces.append(swapped)
                else:
                    pieces.append(piece.as_sent if isinstance(piece, Held) else piece)
            server.writer.write(b"".join(pieces))
            await server.writer.drain()

    async def _downwards(self, server: Connection, client: Connection) -> None:
        while data := await server.reader.read(_CHUNK_BYTES):
            self._gate.count(self._login.attempt, 0, len(data))
            pieces = self._to_client.feed(data)
            client.writer.write(b"".join([self._answer(one) if isinstance(one, Held) else one for one in pieces]))
            await client.writer.drain()

    async def _swap_if_refused(self, held: Held) -> bytes | None:
        self._require_read_only_mode()
        match held.kind:
            case b"Q":
                return await self._on_query(held)
            case b"P":
                return await self._on_parse(held)
            case b"B":
                return await self._on_bind(held)
            case b"F":
                return await self._on_function_call(held)
            case _:
                self._on_close(held)
                return None

    async def _on_query(self, held: Held) -> bytes | None:
        text, _ = _two_strings(held)
        marker = await self._marker_if_refused(await self._read(text, held), is_run=True)
        return marker and message(b"Q", marker + b"\0")

    async def _on_parse(self, held: Held) -> bytes | None:
        name, text = _two_strings(held)
        reading = await self._read(text, held)
        if marker := await self._marker_if_refused(reading, is_run=False):
            return message(b"P", name[:_SIGNIFICANT_BYTES] + b"\0" + marker + bytes(3))
        self._remember(name[:_SIGNIFICANT_BYTES], reading)
        return None

    async def _on_bind(self, held: Held) -> bytes | None:
        """A statement that SQL prepared was judged then. Each run of any other is judged, and spends approvals."""
        if held.body.count(b"\0") < 2:
            raise Fatal(PROTOCOL_VIOLATION, f"the names in a message are over the limit of {_NAME_BYTES} bytes")
        _, name = _two_strings(held)
        marker = await self._marker_if_refused(self._prepared.get(name[:_SIGNIFICANT_BYTES], Reading()), is_run=True)
        return marker and message(b"B", b"\0" + marker + bytes(7))

    async def _on_function_call(self, held: Held) -> bytes | None:
        if int.from_bytes(held.body) in _READING_FUNCTIONS:
            return None
        marker = await self._marker_if_refused(_FUNCTION_CALL, is_run=True)
        return marker and message(b"Q", marker + b"\0")

    def _on_close(self, held: Held) -> None:
        """The first byte says whether a statement or a portal is closed."""
        target, _ = _two_strings(held)
        if target.startswith(b"S"):
            self._prepared.pop(target[1:][:_SIGNIFICANT_BYTES], None)

    async def _read(self, text: bytes, held: Held) -> Reading:
        whole = text if len(held.body) == held.size else held.body
        return await api_calls.worked_out(read_sql, whole, in_thread=len(whole) > _LARGE_SQL_BYTES)

    def _remember(self, name: bytes, reading: Reading) -> None:
        """The server keeps the earlier statement if a name is used twice, so a named one is judged as both."""
        earlier = self._prepared.pop(name, Reading()).statements if name else ()
        self._prepared[name] = Reading(tuple(dict.fromkeys((*earlier, *reading.statements))))
        if len(self._prepared) > MAX_PREPARED:
            # The forgotten one was judged when it was prepared, and is not judged again.
            del self._prepared[next(iter(self._prepared))]

    async def _marker_if_refused(self, reading: Reading, *, is_run: bool) -> bytes | None:
        """The word that the server will quote in its error. A statement that is only prepared spends no approval."""
        attempt, database, _ = self._login

        def decide(policy: ApiPolicy, running: Sequence[RunningCommand]) -> list[ApiDecision]:
            return decide_sql(policy, reading, attempt.target, database, running)

        is_long = len(reading.statements) > 100
        decided = await self._waits.decide(attempt, decide, in_thread=is_long, is_run=is_run)
        if not decided or (decided[0].decision.allowed and not is_run):
            return None
        if not (refused := api_calls.settle(self._gate, attempt, decided)):
            return None
        self._count += 1
        marker, first = b"%s%d_" % (self._marker, self._count), refused[0]
        self._refusals[marker] = explanation(
            first.operation, first.target, first.decision, self._gate.snapshot.engine.governance
        )
        # The server skips some messages after an error, and never answers those.
        if len(self._refusals) > _MAX_UNANSWERED:
            del self._refusals[next(iter(self._refusals))]
        return marker

    def _require_read_only_mode(self) -> None:
        """The mode can be set for good only at the login, so a rule that is added later ends the session."""
        policy = self._gate.api_policy(self._login.attempt.caller)
        if self._checked is None or policy.rules is not self._checked.rules:
            if not self._login.is_read_only and needs_read_only_mode(policy, self._login):
                raise Fatal(REFUSED, "a rule has made this database read-only; connect again")
            self._checked = policy

    def _answer(self, held: Held) -> bytes:
        if held.kind == b"K":
            return message(b"K", self._on_key(held.body))
        if held.kind == b"S":
            self._check_setting(*_two_strings(held))
        elif len(held.body) == held.size and (found := re.search(re.escape(self._marker) + rb"\d+_", held.body)):
            return error("ERROR", REFUSED, self._refusals.pop(found[0], "the statement is blocked by an sbx rule"))
        return held.as_sent

    def _check_setting(self, name: bytes, value: bytes) -> None:
        if name == READ_ONLY_SETTING and value != b"on" and self._login.is_read_only:
            raise Fatal(REFUSED, "the session's read-only mode was switched off")
        changes_quoting = name == b"standard_conforming_strings" and value != b"on"
        if changes_quoting or (name == b"client_encoding" and value.upper() in _UNREADABLE_ENCODINGS):
            raise Fatal(REFUSED, f"statements cannot be checked with {name.decode()} set to {value.decode()}")
