"""The daemon: starting its services, and stopping them with nothing lost."""

from __future__ import annotations

import asyncio
import gc
import os
import resource
import signal
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing, nullcontext
from typing import Any

import structlog

from ..egress.dialer import UpstreamProxy
from ..egress.errors import log_internal_error, log_os_error
from ..egress.gate import EgressGate
from ..egress.resolver import Resolver
from ..policy.model import Subject
from ..store import paths
from ..store.daemon import info as daemon_info
from ..store.daemon import last_start
from ..store.log import schema as log_schema
from ..store.log.writer import lost_by_append
from . import logging as daemon_logging
from .changes.watcher import watch_changes
from .control import serve_control
from .dns.server import serve_dns
from .draining import drain
from .fast_path import relay
from .health import serve_health
from .listener import Acceptor
from .notifications import notify_of_requests
from .options import Options
from .org_poller import poll_org
from .runtime import Runtime
from .sandbox_services.attach import serve_sandboxes
from .telemetry.otlp_export import export_decisions
from .telemetry.stdout_log import print_decisions
from .token_keys import verify_tokens
from .transparent.rejected_packets import log_rejected

_MAX_DESCRIPTORS = 1 << 18
# With Python's own threshold, the objects of a request in flight are walked several times before it ends.
_NEW_OBJECTS_PER_COLLECTION = 10_000
# How the names begin of the variables that work as options: the export, the roots for origins, and the browser.
_OPTION_VARIABLES = ("OTEL_", "SSL_CERT_FILE", "BROWSER")

log = structlog.get_logger()


@asynccontextmanager
async def _proxies(runtime: Runtime) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for role in ("forward", "transparent"):
            for address in runtime.options.listeners.get(role, ()):
                listener = runtime.acceptor.listen(runtime.bind(role, address), transparent=role == "transparent")
                runtime.proxies.append(stack.enter_context(closing(listener)))
        stack.callback(asyncio.create_task(runtime.gate.keep_watch()).cancel)
        yield


@asynccontextmanager
async def _control(runtime: Runtime) -> AsyncIterator[None]:
    gate = runtime.gate

    async def status(*_: object) -> dict[str, Any]:
        return {
            "fast_path": runtime.options.fast_path and relay.AVAILABLE,
            "connections": dict(+gate.limiter.taken),
            "draining": gate.draining,
            "connection_limit": gate.limiter.limit,
            "policy_errors": [str(problem) for problem in gate.problems()],
            "policy_loading": gate.loading(),
            "log_lost": gate.recorder.lost + lost_by_append(),
            "log_error": gate.recorder.error,
            "messages_lost": daemon_logging.lost_messages(),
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


Service = Callable[[Runtime], AbstractAsyncContextManager[object]]

# Started in this order and stopped in reverse.
SERVICES: list[Service] = [
    verify_tokens,
    _proxies,
    serve_dns,
    log_rejected,
    serve_sandboxes,
    poll_org,
    watch_changes,
    notify_of_requests,
    _metrics,
    serve_health,
    _control,
]
# These pass the log on, so they are started before the first event and stopped after the last.
LOG_FOLLOWERS: list[Service] = [print_decisions, export_decisions]


def run(options: Options, on_ready: Callable[[daemon_info.DaemonInfo], None]) -> None:
    """Serve until SIGTERM, SIGINT or SIGHUP. A second signal cuts a drain short."""
    daemon_logging.set_up(verbose=options.verbose)
    _raise_descriptor_limit()
    with daemon_info.claim():
        try:
            asyncio.run(_serve(options, on_ready))
        finally:
            daemon_info.withdraw()
        # Only a daemon that was asked to stop gets here.
        last_start.forget()


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MAX_DESCRIPTORS)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    except (ValueError, OSError):
        log.warning("the limit on open files cannot be raised, so fewer connections are taken", limit=soft)


async def _serve(options: Options, on_ready: Callable[[daemon_info.DaemonInfo], None]) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.set_exception_handler(_report_stray_error)
    # From Python 3.12, a task can begin at once, which saves a turn of the loop for each connection and hook.
    loop.set_task_factory(getattr(asyncio, "eager_task_factory", None))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            loop.add_signal_handler(number, stopping.set)
    upstream_proxy = UpstreamProxy(options.upstream_proxy, options.upstream_bypass) if options.upstream_proxy else None
    async with AsyncExitStack() as followers, AsyncExitStack() as stack:
        gate = stack.enter_context(closing(EgressGate(Resolver(options.resolver), upstream_proxy)))
        # Index the rules now, so that the first connection does not wait for it.
        gate.snapshot.engine.network(Subject())
        acceptor = Acceptor(gate, options.upstream_cas, fast=options.fast_path and relay.AVAILABLE)
        runtime = Runtime(options, gate, stack.enter_context(closing(acceptor)))
        gate.route = runtime.route
        for service in LOG_FOLLOWERS:
            await followers.enter_async_context(service(runtime))
        for service in SERVICES:
            await stack.enter_async_context(service(runtime))
        # What is loaded by now stays for good, so the collector need not walk it again. Garbage would stay too.
        gc.collect()
        gc.freeze()
        gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION)
        info = daemon_info.DaemonInfo(os.getpid(), time.time(), runtime.listeners)
        _remember_start(options, info)
        daemon_info.publish(info)
        log.info("started", pid=info.pid, **{role: ",".join(bound) for role, bound in info.listeners.items()})
        on_ready(info)
        await stopping.wait()
        if options.drain:
            stopping.clear()
            await drain(runtime, stopping)
    log.info("stopped")


def _remember_start(options: Options, info: daemon_info.DaemonInfo) -> None:
    variables = {name: value for name, value in os.environ.items() if name.startswith(_OPTION_VARIABLES)}
    variables[last_start.PROXY_VARIABLE] = options.upstream_proxy or ""
    last_start.save(last_start.Start(options.arguments(info.listeners), variables))


def _report_stray_error(_loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Report an error that no task or callback caught. asyncio's own report would quote its message."""
    error = context.get("exception")
    if isinstance(error, OSError):
        log_os_error("a connection failed", error)
    elif isinstance(error, Exception):
        log_internal_error(error)
