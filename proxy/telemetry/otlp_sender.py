"""Decisions as OTLP log records, sent by the OpenTelemetry SDK's exporter. Needs the `otel` extra."""

from __future__ import annotations

import logging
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
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry, create_urllib3_context

from ... import __version__
from ...policy.approved_commands import split_line
from ...policy.errors import SbxError
from ...policy.network.hosts import split_port
from ...store import blocked_keys
from ...store.daemon.outbound import OutboundRoute
from ...store.log.events import CHANGE, Event
from ...store.log.reader import LoggedEvent
from .otlp_collector import Rejected, RetryLater, check_settings

EVENT_NAME = "sbx.decision"
CHANGE_EVENT_NAME = "sbx.change"

_SCOPE = InstrumentationScope("sbx-policy", __version__)
# The statuses that are about what was sent, and not about the collector's state.
_REJECTIONS = (400, 413, 422)
# A collector that asks for a longer wait, perhaps by a wrong clock, is asked again after this long.
MAX_RETRY_AFTER_SECONDS = 3600


class _CheckedAdapter(HTTPAdapter):
    """A transport for `requests` that refuses a chain with a blocked key, directly or through a proxy."""

    def __init__(self) -> None:
        super().__init__()
        # urllib3 loads the roots and the client certificate that the exporter names into this context.
        self._tls = blocked_keys.enforce_on(create_urllib3_context())

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._tls}


class _Session(requests.Session):
    """The exporter's HTTP session, which remembers why a request failed. A redirect counts as a failure."""

    def __init__(self, route: OutboundRoute) -> None:
        super().__init__()
        self.trust_env = False
        self.failure = ""
        self.status = 0
        self.wait = 0.0
        self._route = route
        self.mount("https://", _CheckedAdapter())

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        options |= {"proxies": self._route.proxies(request.url or ""), "allow_redirects": False}
        try:
            response = super().send(request, **options)
        except requests.RequestException as error:
            self.failure = f"the collector cannot be reached ({_why_unreachable(error)})"
            raise
        self.status = response.status_code
        self.failure = "" if 200 <= response.status_code < 300 else f"the collector answered {response.status_code}"
        if self.failure and (seconds := _retry_after(response)):
            self.wait = seconds
            self.failure += f", and asked for a wait of {seconds:.0f} s"
            # This ends the exporter's own retries, which know nothing of the daemon's stop or of our limit.
            raise RetryLater(self.failure, seconds)
        return response


class Sender:
    """The sender of batches. It calls the exporter directly, as the SDK's processors drop a failed batch in silence."""

    def __init__(self, route: OutboundRoute) -> None:
        check_settings()
        # The SDK's own messages come with every retry, and may quote the URL or a malformed header.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self._session = _Session(route)
        self._exporter = OTLPLogExporter(session=self._session)
        ours = {"service.name": "sbx-policy", "service.version": __version__, "host.name": socket.gethostname()}
        self._resource = Resource.create(ours).merge(OTELResourceDetector().detect())

    def send(self, log_id: str, events: Sequence[LoggedEvent]) -> None:
        records = [ReadableLogRecord(_record(log_id, logged), self._resource, _SCOPE) for logged in events]
        self._session.status, self._session.wait = 0, 0.0
        self._session.failure = "the exporter could not send; check the OTEL_EXPORTER_OTLP variables"
        if self._exporter.export(records) != LogRecordExportResult.SUCCESS or self._session.failure:
            if self._session.wait:
                raise RetryLater(self._session.failure, self._session.wait)
            raise (Rejected if self._session.status in _REJECTIONS else SbxError)(self._session.failure)


def _retry_after(response: requests.Response) -> float:
    """The seconds that the collector asks to be left alone, from a number or a date. 0 if it names neither."""
    try:
        return min(Retry().parse_retry_after(response.headers.get("Retry-After", "0")), MAX_RETRY_AFTER_SECONDS)
    except (InvalidHeader, ValueError, OverflowError):
        return 0.0


def _why_unreachable(error: BaseException) -> str:
    """A blocked key, or else only the error's type, as its message may quote the URL."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, blocked_keys.BlockedKeyError):
        cause = cause.__context__
    return str(cause) if cause else type(error).__name__


def _record(log_id: str, logged: LoggedEvent) -> LogRecord:
    event = logged.event
    severity = SeverityNumber.INFO if event.verdict == "allow" else SeverityNumber.WARN
    is_change = event.type == CHANGE
    resource, target = (event.host, {}) if is_change else split_line(event.host)
    attributes = {
        "log.record.uid": f"{log_id}-{logged.id}",
        "user.name": logged.user,
        "sbx.bundle.serial": logged.serial,
        "sbx.sandbox": event.sandbox or "*",
        "sbx.type": event.type,
        "sbx.resource": resource,
        **{f"sbx.target.{fact}": value for fact, value in target.items()},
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
        event_name=CHANGE_EVENT_NAME if is_change else EVENT_NAME,
        body=f"change by {logged.user}: {event.host}" if is_change else f"{event.verdict} {event.type} {event.host}",
        attributes={key: value for key, value in attributes.items() if value},
    )


def _server(event: Event) -> dict[str, Any]:
    try:
        host, port = split_port(event.host) if event.type == "network" else ("", None)
    except SbxError:
        return {}
    return {"server.address": host.strip("[]"), "server.port": port}
