"""An administrator, a static file host and a telemetry collector."""

import gzip
import hashlib
import json

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from sbx.store.org import keys as org_keys
from sbx.store.org import publish as org_publish

from .origins import HttpOrigin


def policy_toml(name="base", *, allow=(), deny=(), text="", applies_to="all"):
    rules = [
        f'[[network]]\nid = "{name}-{decision}"\ndecision = "{decision}"\nresources = {json.dumps(list(hosts))}\n'
        for decision, hosts in (("allow", allow), ("deny", deny))
        if hosts
    ]
    return "\n".join(["version = 1", f'name = "{name}"', f'applies_to = "{applies_to}"', *rules, text])


class Admin:
    """Publishes to `bundle` without starting a program, which is quicker."""

    def __init__(self, folder):
        self.folder = folder
        self.key_file = str(folder / "acme.key")
        self.bundle = folder / "site" / "acme.bundle"
        org_keys.generate(self.key_file)
        self.key = org_keys.public_key(self.key_file)

    def publish(self, *texts, support="", max_age=0, poll=60, **rules):
        files = [self.folder / f"{number}.toml" for number in range(len(texts) or 1)]
        for file, text in zip(files, texts or [policy_toml(**rules)], strict=True):
            file.write_text(text)
        return org_publish.publish(
            org_publish.read_policies(list(map(str, files))),
            name="acme",
            key_file=self.key_file,
            out=str(self.bundle),
            support_message=support,
            max_age=max_age,
            poll_interval=poll,
        )


class FileHost(HttpOrigin):
    """Serves one file with an ETag, and remembers the status of each answer."""

    def __init__(self, file, context=None):
        super().__init__(context)
        self.file, self.statuses = file, []
        self.routes["/acme.bundle"] = self._serve_file
        self.address = self.url("/acme.bundle", "127.0.0.1")

    def _serve_file(self, handler):
        data = self.file.read_bytes()
        etag = f'"{hashlib.sha256(data).hexdigest()[:16]}"'
        unchanged = handler.headers.get("If-None-Match") == etag
        self.statuses.append(304 if unchanged else 200)
        handler.reply(b"" if unchanged else data, self.statuses[-1], ETag=etag)


class Collector(HttpOrigin):
    """Decodes with the official protobuf types. It takes records only while `status` is 200."""

    def __init__(self, context=None):
        super().__init__(context)
        self.status, self.most, self.records = 200, None, []
        self.routes["/v1/logs"] = self._receive
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url("", "127.0.0.1"), "OTEL_EXPORTER_OTLP_TIMEOUT": "2"}

    def unique(self):
        return list({record["log.record.uid"]: record for record in list(self.records)}.values())

    def _receive(self, handler):
        body = gzip.decompress(handler.body) if handler.headers.get("Content-Encoding") == "gzip" else handler.body
        batch = [
            {**_values(group.resource.attributes), **_values(record.attributes), "record": record}
            for group in ExportLogsServiceRequest.FromString(body).resource_logs
            for scope in group.scope_logs
            for record in scope.log_records
        ]
        status = 413 if self.most and len(batch) > self.most else self.status
        if status == 200:
            self.records += batch
        handler.reply(b"", status, Content_Type="application/x-protobuf", Location="/login")


def open_tunnel(machine, target):
    sock = machine.connect()
    sock.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    assert sock.recv(4096).startswith(b"HTTP/1.1 200")
    assert is_open(sock)
    return sock


def is_open(sock):
    try:
        sock.sendall(b"\0ping")
        return sock.recv(64) == b"\0ping"
    except ConnectionError:
        return False


def _values(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}
