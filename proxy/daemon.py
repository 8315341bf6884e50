"""The daemon: starting its services, and stopping them with nothing lost."""

from __future__ import annotations

import asyncio
import gc
import os
import resource
import signal
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing, nullcontext, suppress
from typing import Any

import structlog

from ..egress.dialer import UpstreamProxy
from ..egress.errors import log_internal_error
from ..egress.gate import EgressGate
from ..egress.resolver import Resolver
from ..policy.model import Subject
from ..store import paths
from ..store.daemon import info as daemon_info
from ..store.log import schema as log_schema
from ..store.log.writer import lost_by_append
from . import logging as messages
from .control import serve_control
from .dns.server import serve_dns
from .fast_path import relay
from .listener import Acceptor
from .options import Options
from .org_poller import poll_org
from .runtime import Runtime
from .sandbox_services.attach import serve_sandboxes
from .telemetry.otlp_export import export_decisions
from .transparent.rejected_packets import log_rejected

_MAX_DESCRIPTORS = 1 << 18

log = structlog.get_logger()


@asynccontextmanager
async def _proxies(runtime: Runtime) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for role in ("forward", "transparent"):
            for address in runtime.options.listeners.get(role, ()):
                listener = runtime.acceptor.listen(runtime.bind(role, address), transparent=role == "transparent")
                stack.enter_context(closing(listener))
        stack.callback(asyncio.create_task(runtime.gate.keep_watch()).cancel)
        yield


@asynccontextmanager
async def _control(runtime: Runtime) -> AsyncIterator[None]:
    gate = runtime.gate

    async def status(*_: object) -> dict[str, Any]:
        return {
            "fast_path": runtime.options.fast_path and relay.AVAILABLE,
            "connections": dict(+gate.limiter.taken),
            "connection_limit": gate.limiter.limit,
            "policy_errors": [str(problem) for problem in gate.problems()],
            "log_lost": gate.recorder.lost + lost_by_append(),
            "log_error": gate.recorder.error,
            "log_set_aside": log_schema.set_aside_before(paths.log_path()),
            **{key: value for more in runtime.status for key, value in more().items()},
        }

    runtime.handlers["status"] = status
    async with serve_control(runtime.handlers):
        yield


def _metrics(runtime: Runtime) -> AbstractAsyncContextManager[object]:
    if "metrics" not in runtime.options.listeners:
        return nullcontext()
    from .telemetry.metrics import serve_metrics

    return serve_metrics(runtime)


# Started in this order and stopped in reverse.
SERVICES: list[Callable[[Runtime], AbstractAsyncContextManager[object]]] = [
    _proxies,
    serve_dns,
    log_rejected,
    serve_sandboxes,
    poll_org,
    export_decisions,
    _metrics,
    _control,
]


def run(options: Options, on_ready: Callable[[daemon_info.DaemonInfo], None]) -> None:
    """Serve until SIGTERM, SIGINT or SIGHUP."""
    messages.set_up()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard % 2**63, _MAX_DESCRIPTORS), hard))
    with daemon_info.claim():
        try:
            asyncio.run(_serve(options, on_ready))
        finally:
            daemon_info.withdraw()


async def _serve(options: Options, on_ready: Callable[[daemon_info.DaemonInfo], None]) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.set_exception_handler(_report_stray_error)
    # From Python 3.12, a task can begin at once, which saves a turn of the loop for each connection and hook.
    loop.set_task_factory(getattr(asyncio, "eager_task_factory", None))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            loop.add_signal_handler(number, stopping.set)
    upstream_proxy = UpstreamProxy(options.upstream_proxy, options.upstream_bypass) if options.upstream_proxy else None
    async with AsyncExitStack() as stack:
        gate = stack.enter_context(closing(EgressGate(Resolver(options.resolver), upstream_proxy)))
        gate.snapshot.engine.network(Subject())
        acceptor = Acceptor(gate, options.upstream_cas, fast=options.fast_path and relay.AVAILABLE)
        runtime = Runtime(options, gate, stack.enter_context(closing(acceptor)))
        for service in SERVICES:
            await stack.enter_async_context(service(runtime))
        # What is loaded by now stays for good, so the collector need not walk it again.
        gc.freeze()
        info = daemon_info.DaemonInfo(os.getpid(), time.time(), runtime.listeners)
        daemon_info.publish(info)
        log.info("started", pid=info.pid, **{role: ",".join(bound) for role, bound in info.listeners.items()})
        on_ready(info)
        await stopping.wait()
    log.info("stopped")


def _report_stray_error(_loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if isinstance(error := context.get("exception"), Exception) and not isinstance(error, OSError):
        log_internal_error(error)
