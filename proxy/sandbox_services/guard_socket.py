"""Answering the guard of a sandbox, at once or after a wait for an approval."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from functools import partial

from ...egress.attempt import Caller
from ...egress.gate import EgressGate
from ...egress.waits import has_hung_up
from ...guard.protocol import WaitRequest, decode_wait
from ...guard.service import MAX_LINE, GuardService, not_an_api_call
from ...guard.waiting import HeldCommand
from ...policy.durations import MAX_WAIT_SECONDS
from ...policy.errors import SbxError
from ...policy.model import Verdict
from ...store.approvals.waiting import Waiter

_READ_SECONDS = 30
# The longest that one client is served.
CLIENT_SECONDS = MAX_WAIT_SECONDS + 2 * _READ_SECONDS


async def answer_guard(
    gate: EgressGate, caller: Caller, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async with asyncio.timeout(_READ_SECONDS):
        line = await reader.readuntil(b"\n")
    snapshot = gate.refresh().for_guard
    if not snapshot.has_sandbox(caller.sandbox):
        return
    if request := _wait_request(line):
        await _hold(gate, caller, request, writer)
    else:
        writer.write(GuardService(snapshot, snapshot.subject(caller.sandbox), gate.recorder.record).answer(line))


def _wait_request(line: bytes) -> WaitRequest | None:
    # `GuardService` answers a line that is no request.
    with suppress(ValueError, RecursionError):
        request = decode_wait(json.loads(line)) if len(line) <= MAX_LINE else None
        return request if request and request.decision.verdict is Verdict.ASK else None
    return None


async def _hold(gate: EgressGate, caller: Caller, request: WaitRequest, writer: asyncio.StreamWriter) -> None:
    snapshot, seconds, has_left = gate.snapshot.for_guard, 0.0, partial(has_hung_up, writer)
    # With settings that do not load, an `ask` is refused at once, as it is by default.
    with suppress(SbxError):
        seconds = gate.settings.current().approvals_wait
    waiter = Waiter(
        lambda: gate.snapshot.for_guard,
        seconds,
        has_left,
        patience=request.patience,
        waited=request.waited,
        route=gate.route,
    )
    subject, text = snapshot.subject(caller.sandbox), not_an_api_call(request.text)
    held = HeldCommand(subject, request.decision, text, request.detail, request.at_shim)
    ending = await held.wait(snapshot, waiter, partial(writer.write, b" "))
    if has_left():
        # The guard would have logged the refusal.
        gate.recorder.record(held.event)
    else:
        writer.write(json.dumps({"waited": ending and [ending.refusal, ending.stays_queued]}).encode() + b"\n")
