"""`--health`: /healthz and /readyz, for an orchestrator and a load balancer.

They are answered on the event loop that serves the clients, so a daemon that is stuck fails them both.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from http import HTTPStatus

from ..egress.errors import log_internal_error
from ..egress.gate import EgressGate
from ..egress.refusals import Reply
from ..policy.errors import SbxError
from ..store import ca, files
from .runtime import Runtime
from .stream_server import serve_streams


@asynccontextmanager
async def serve_health(runtime: Runtime) -> AsyncIterator[None]:
    readiness = _Readiness(runtime.gate)
    async with AsyncExitStack() as stack:
        for address in runtime.options.listeners.get("health", ()):
            listener = stack.enter_context(runtime.bind("health", address))
            await stack.enter_async_context(serve_streams(listener, partial(_answer, readiness)))
        yield


class _Readiness:
    """The judge of whether this daemon should be sent clients."""

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate
        self._has_loaded_ca = False

    def obstacle(self) -> str | None:
        """Why it should not. The answer quotes no file, as anyone may ask."""
        gate = self._gate
        if gate.draining:
            return "draining"
        engine = gate.refresh().engine
        if engine.refusal:
            return engine.refusal.rule
        if not engine.policies:
            return "no policy"
        for what, load in (("settings", gate.settings.current), ("secrets", gate.secrets.current), ("CA", self._ca)):
            try:
                load()
            except SbxError as error:
                log_internal_error(error)
                return f"the {what} cannot be loaded"
        return None

    def _ca(self) -> None:
        """A bad CA stops a rollout. One that arrives later reaches every replica, and must not stop all traffic."""
        # With no folder for it, a CA is made when one is first needed.
        if not self._has_loaded_ca and files.exists(ca.folder()):
            # Loading would make a CA of this replica's own, beside a mounted one whose files have other names.
            if files.listing(ca.folder(), "") and not ca.stamp():
                raise SbxError(f"{ca.folder()} holds no ca.pem")
            ca.load()
            self._has_loaded_ca = True


async def _answer(readiness: _Readiness, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    method, _, rest = (await reader.readuntil(b"\n")).partition(b" ")
    # Closing with a header unread would reset the connection, and the answer could be lost.
    while (await reader.readuntil(b"\n")).strip():
        pass
    reply = _reply(readiness, rest.partition(b" ")[0].partition(b"?")[0])
    message = reply.encode()
    writer.write(message.removesuffix(reply.body.encode()) if method == b"HEAD" else message)


def _reply(readiness: _Readiness, path: bytes) -> Reply:
    if path not in (b"/healthz", b"/readyz"):
        return Reply(HTTPStatus.NOT_FOUND, "ask for /healthz or /readyz\n")
    if path == b"/readyz" and (cause := readiness.obstacle()):
        return Reply(HTTPStatus.SERVICE_UNAVAILABLE, f"not ready: {cause}\n")
    return Reply(HTTPStatus.OK, "ok\n")
