"""Serving the sockets that `sbx run` made inside a sandbox. Whoever reaches one of them is that sandbox."""

from __future__ import annotations

import socket
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from functools import partial
from typing import Any

import structlog

from ...egress.attempt import Caller
from ...guard.command_policy import command_policy
from ...guard.protocol import encode_policy
from ...policy.errors import SbxError
from ...policy.model import DEFAULT_SANDBOX
from ...store import sandboxes
from ...system import trusted_programs
from ..dns.server import answer_lookups
from ..runtime import Runtime
from ..stream_server import serve_streams
from ..transparent.rejected_packets import record_packets
from .browser import Browser
from .guard_socket import CLIENT_SECONDS, answer_guard
from .login_callbacks import LoginCallbacks, RunName

log = structlog.get_logger()


@asynccontextmanager
async def serve_sandboxes(runtime: Runtime) -> AsyncIterator[None]:
    callbacks = LoginCallbacks()
    attached = _Attached(runtime, callbacks)
    runtime.handlers["attach"] = attached.attach
    runtime.handlers["command-rules"] = attached.command_rules
    runtime.status.append(lambda: {"runs": dict(attached.runs)})
    async with aclosing(callbacks):
        yield


class _Attached:
    """The sandboxes that are running. `runs` counts the commands that are running in each sandbox."""

    def __init__(self, runtime: Runtime, callbacks: LoginCallbacks) -> None:
        self.runs: Counter[str] = Counter()
        self._gate, self._acceptor = runtime.gate, runtime.acceptor
        self._browser = Browser(runtime.gate, callbacks)
        self._callbacks = callbacks

    async def attach(
        self, request: dict[str, Any], sockets: list[socket.socket], stack: AsyncExitStack
    ) -> dict[str, Any]:
        name = request["sandbox"]
        if not self._gate.refresh().has_sandbox(name):
            raise sandboxes.unknown(name)
        # The sandbox can have the daemon run a browser or a secret's command, and must not get to supply either.
        if dropped := trusted_programs.distrust(request.get("writable", ())):
            log.warning("took folders that a sandbox can write to off PATH", sandbox=name, folders=dropped)
        self.runs[name] += 1
        stack.callback(self._leave, name)
        run = RunName(name, request.get("launcher"))
        stack.callback(self._callbacks.forget, run)
        for role, sock in zip(request["roles"], sockets, strict=True):
            await self._serve(role, sock, run, stack)
        return {"tells_command_rules": True}

    async def command_rules(
        self, request: dict[str, Any], _sockets: list[socket.socket], _stack: AsyncExitStack
    ) -> dict[str, Any]:
        """What the guard in a sandbox would be told now, for its launcher, which keeps the shims' tables.

        The launcher asks again and again, so the rules are left out while the `version` that it has is current. They
        are None where every command must reach the daemon: in audit mode, and once the sandbox is removed.
        """
        name, snapshot = request["sandbox"], self._gate.refresh().for_guard
        version, subject = snapshot.version, snapshot.subject(name)
        if request["version"] == version:
            return {"version": version}
        if subject.audit or not snapshot.has_sandbox(name):
            return {"version": version, "rules": None}
        return {"version": version, "rules": encode_policy(command_policy(snapshot, subject))}

    async def _serve(self, role: str, sock: socket.socket, run: RunName, stack: AsyncExitStack) -> None:
        caller = Caller(run.sandbox, trusts_ca=True)
        match role:
            case "forward" | "transparent":
                stack.enter_context(
                    closing(self._acceptor.listen(sock, transparent=role == "transparent", caller=caller))
                )
            case "rejected":
                stack.enter_context(record_packets(self._gate, sock, caller))
            case "dns":
                await stack.enter_async_context(answer_lookups(self._gate, sock, caller))
            case "browser":
                await stack.enter_async_context(serve_streams(sock, partial(self._browser.talk, caller, run)))
            case "guard":
                answer = partial(answer_guard, self._gate, caller)
                await stack.enter_async_context(serve_streams(sock, answer, CLIENT_SECONDS))
            case _:
                raise SbxError("the daemon is older than this sbx", "sbx daemon stop, and run it again")

    def _leave(self, name: str) -> None:
        self.runs -= Counter([name])
        if name not in self.runs and name != DEFAULT_SANDBOX and not self._has_sources(name):
            self._gate.dns_history.forget(name)

    def _has_sources(self, name: str) -> bool:
        sandbox = self._gate.snapshot.sandboxes.get(name)
        return bool(sandbox and sandbox.sources)
