"""Decisions as OTLP log records, sent by the OpenTelemetry SDK's exporter. Needs the `otel` extra."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Sequence
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.logs.export import LogRecordExportResult
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from ... import __version__
from ...policy.errors import SbxError
from ...policy.network.hosts import split_port
from ...store.daemon.outbound import OutboundRoute
from ...store.log.events import Event
from ...store.log.reader import LoggedEvent
from .otlp_collector import Rejected, endpoint

EVENT_NAME = "sbx.decision"

_SCOPE = InstrumentationScope("sbx-policy", __version__)
# The statuses that are about what was sent, and not about the collector's state.
_REJECTIONS = (400, 413, 422)


class _Session(requests.Session):
    """The exporter's HTTP session, which remembers why a request failed. A redirect counts as a failure."""

    def __init__(self, route: OutboundRoute) -> None:
        super().__init__()
        self.trust_env = False
        self.failure = ""
        self.status = 0
        self._route = route

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        options |= {"proxies": self._route.proxies(request.url or ""), "allow_redirects": False}
        try:
            response = super().send(request, **options)
        except requests.RequestException as error:
            self.failure = f"the collector cannot be reached ({type(error).__name__})"
            raise
        self.status = response.status_code
        self.failure = "" if 200 <= response.status_code < 300 else f"the collector answered {response.status_code}"
        return response


class Sender:
    """The sender of batches. It calls the exporter directly, as the SDK's processors drop a failed batch in silence."""

    def __init__(self, route: OutboundRoute) -> None:
        protocol = os.environ.get("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        if (protocol or "").strip().lower() == "grpc":
            raise SbxError("gRPC is not supported; set OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=http/protobuf and its endpoint")
        if not endpoint().lower().startswith(("http://", "https://")):
            raise SbxError("the OTLP endpoint must start with http:// or https://")
        # The SDK's own messages come with every retry, and may quote the URL or a malformed header.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self._session = _Session(route)
        self._exporter = OTLPLogExporter(session=self._session)
        ours = {"service.name": "sbx-policy", "service.version": __version__, "host.name": socket.gethostname()}
        self._resource = Resource.create(ours).merge(OTELResourceDetector().detect())

    def send(self, log_id: str, events: Sequence[LoggedEvent]) -> None:
        records = [ReadableLogRecord(_record(log_id, logged), self._resource, _SCOPE) for logged in events]
        self._session.status = 0
        self._session.failure = "the exporter could not send; check the OTEL_EXPORTER_OTLP variables"
        if self._exporter.export(records) != LogRecordExportResult.SUCCESS or self._session.failure:
            raise (Rejected if self._session.status in _REJECTIONS else SbxError)(self._session.failure)


def _record(log_id: str, logged: LoggedEvent) -> LogRecord:
    event = logged.event
    severity = SeverityNumber.INFO if event.verdict == "allow" else SeverityNumber.WARN
    attributes = {
        "log.record.uid": f"{log_id}-{logged.id}",
        "sbx.sandbox": event.sandbox,
        "sbx.type": event.type,
        "sbx.resource": event.host,
        "sbx.proxy": event.channel,
        "sbx.verdict": event.verdict,
        "sbx.rule.name": event.rule,
        "sbx.rule.id": event.rule_id,
        "sbx.reason": event.reason,
        "sbx.policy.name": event.policy,
        "sbx.policy.source": event.source,
        "sbx.detail": event.detail,
        "http.request.method": event.method,
        "url.path": event.path,
        **_server(event),
    }
    return LogRecord(
        timestamp=int(event.time * 1e9),
        severity_number=severity,
        severity_text=severity.name,
        event_name=EVENT_NAME,
        body=f"{event.verdict} {event.type} {event.host}",
        attributes={key: value for key, value in attributes.items() if value},
    )


def _server(event: Event) -> dict[str, Any]:
    try:
        host, port = split_port(event.host) if event.type == "network" else ("", None)
    except SbxError:
        return {}
    return {"server.address": host.strip("[]"), "server.port": port}
