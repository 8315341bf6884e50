"""Prometheus metrics. Decisions are counted from the log at each scrape, so the guard's are among them."""

from __future__ import annotations

import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager
from itertools import accumulate
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from ... import __version__
from ...egress.errors import log_internal_error, log_os_error
from ...egress.gate import EgressGate
from ...egress.measurements import DECISION_BOUNDS
from ...policy.errors import SbxError
from ...store import sandboxes
from ...store.approvals import queue as approval_queue
from ...store.log import export_cursor
from ...store.log import reader as log_reader
from ...store.log import writer as log_writer
from ...store.org import sync as org_sync
from ...store.snapshot import Snapshot
from ..runtime import Runtime
from . import otlp_collector

_CLIENT_SECONDS = 10


@asynccontextmanager
async def serve_metrics(runtime: Runtime) -> AsyncIterator[None]:
    with ExitStack() as stack:
        for address in runtime.options.listeners.get("metrics", ()):
            server = stack.enter_context(_Server(runtime.bind("metrics", address), runtime.gate))
            threading.Thread(target=server.serve_forever, args=(0.2,), name="metrics", daemon=True).start()
            stack.callback(server.shutdown)
        yield


class _Server(ThreadingTCPServer):
    """The HTTP server for scrapes. The library's own cannot take a socket that is already bound."""

    daemon_threads = True

    def __init__(self, listener: socket.socket, gate: EgressGate) -> None:
        registry = CollectorRegistry()
        registry.register(_State(lambda: gate.recorder.lost, lambda: gate.snapshot, gate.known_problems))
        registry.register(_Traffic(gate))
        ProcessCollector(registry=registry)
        handler = type("Handler", (MetricsHandler,), {"registry": registry, "timeout": _CLIENT_SECONDS})
        super().__init__(listener.getsockname(), handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener

    def handle_error(self, request: object, client_address: object) -> None:
        if isinstance(error := sys.exception(), OSError):
            log_os_error("a scrape of the metrics failed", error)
        elif error:
            log_internal_error(error)


class _State(Collector):
    """The collector of sbx's own metrics.

    No label holds a host or a command: the sandbox chooses those, so there would be no bound on the series.
    """

    def __init__(
        self, lost_events: Callable[[], int], snapshot: Callable[[], Snapshot], problems: Callable[[], list[SbxError]]
    ) -> None:
        self._lost_events = lost_events
        self._snapshot, self._problems = snapshot, problems
        self._lock = threading.Lock()

    def collect(self) -> list[Metric]:
        with self._lock:
            metrics = [*self._policy(), *_governance()]
            # A damaged log must not hide the metrics that tell of trouble.
            try:
                metrics += self._log()
            except SbxError as error:
                log_internal_error(error)
            return metrics

    def _policy(self) -> Iterator[Metric]:
        build = GaugeMetricFamily("sbx_build_info", "The running release.", labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield GaugeMetricFamily("sbx_policy_errors", "Policy and state files that do not load.", len(self._problems()))
        lost = self._lost_events() + log_writer.lost_by_append()
        yield CounterMetricFamily("sbx_log_events_lost", "Decisions that the log could not take.", lost)

    def _log(self) -> Iterator[Metric]:
        decisions = CounterMetricFamily("sbx_decisions", "Decisions.", labels=["sandbox", "type", "proxy", "verdict"])
        with log_reader.opened() as database:
            database.create_function("base_name", 1, sandboxes.base_name)
            query = "SELECT base_name(sandbox), type, proxy, verdict, sum(count) FROM counters GROUP BY 1, 2, 3, 4"
            for *labels, count in database.execute(query):
                decisions.add_metric(labels, count)
        yield decisions
        waiting = approval_queue.waiting(self._snapshot())
        yield GaugeMetricFamily("sbx_approvals_pending", "Requests that wait for a person.", len(waiting))
        if otlp_collector.is_wanted():
            yield GaugeMetricFamily("sbx_export_backlog", "Decisions not yet exported.", export_cursor.backlog())


class _Traffic(Collector):
    """The collector of what the proxy measures itself. Each is there from the start, for an autoscaler to read."""

    def __init__(self, gate: EgressGate) -> None:
        self._gate = gate

    def collect(self) -> Iterator[Metric]:
        measured = self._gate.measurements
        # The event loop may add a sandbox meanwhile, and copying is one step.
        connections = sum(dict(self._gate.limiter.taken).values())
        yield GaugeMetricFamily("sbx_connections_open", "Open connections of known clients.", connections)
        yield CounterMetricFamily(
            "sbx_upstream_errors", "Allowed attempts whose origin could not be reached.", measured.upstream_errors
        )
        bounds = map(floatToGoString, (*DECISION_BOUNDS, float("inf")))
        yield HistogramMetricFamily(
            "sbx_decision_duration_seconds",
            "The time that the network rules take to judge a connection or a request.",
            list(zip(bounds, accumulate(list(measured.decisions)), strict=True)),
            measured.decision_seconds,
        )


def _governance() -> Iterator[Metric]:
    if status := org_sync.status():
        yield GaugeMetricFamily("sbx_org_sync_ok", "1 if the last pull worked and the bundle is fresh.", status.ok)
        yield GaugeMetricFamily("sbx_org_serial", "The serial of the bundle in force.", status.serial)
        yield GaugeMetricFamily("sbx_org_last_sync_timestamp_seconds", "The last pull that worked.", status.synced_at)
        if status.expires_at:
            yield GaugeMetricFamily("sbx_org_expiry_timestamp_seconds", "When it goes stale.", status.expires_at)
