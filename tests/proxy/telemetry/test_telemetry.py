"""The OTLP export and the Prometheus metrics."""

import signal
import time
from email.utils import formatdate

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sbx.policy.errors import SbxError
from sbx.policy.model import Decision, Verdict
from sbx.proxy.telemetry import otlp_collector
from sbx.store import sandboxes
from sbx.store.log import export_cursor
from sbx.store.log import writer as log_writer
from sbx.store.log.events import Event
from support.decisions import connection
from support.teams import Admin, Collector
from support.waiting import eventually

BLOCK = Decision(Verdict.DENY, "terraform_destroy", "critical", "terraform_destroy", "pack-terraform", "local")


def guard_decides(*commands):
    assert log_writer.append([Event.of(BLOCK, "build", "command", command, "guard") for command in commands])


def resources(collector):
    return [record["sbx.resource"] for record in collector.records]


def test_records_carry_the_decision_and_the_standard_variables_apply(sbx, state, origin, closing, authority):
    collector = closing(Collector(authority.server_context("127.0.0.1")))
    sbx.write_policy(allow=["origin.test", "localhost"])
    guard_decides("terraform destroy")
    variables = {
        "OTEL_EXPORTER_OTLP_CERTIFICATE": authority.file,
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team-key=hunter2",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "agents",
    }
    sbx.start(env=collector.env | variables).curl(origin.url("/items?token=swordfish"))
    eventually(lambda: len(collector.records) == 2, 60)

    command, request = collector.records
    assert command["record"].body.string_value == "deny command terraform destroy"
    assert (command["record"].severity_text, command["record"].event_name) == ("WARN", "sbx.decision")
    assert (command["sbx.sandbox"], command["sbx.proxy"], command["sbx.rule.id"]) == ("build", "guard", BLOCK.rule_id)
    assert (request["server.address"], request["server.port"]) == ("origin.test", origin.port)
    assert (request["http.request.method"], request["url.path"], request["sbx.verdict"]) == ("GET", "/items", "allow")
    assert request["service.name"] == "agents" and request["log.record.uid"] != command["log.record.uid"]
    assert request["record"].time_unix_nano > command["record"].time_unix_nano
    assert collector.requests[0].headers["x-team-key"] == "hunter2"
    assert "swordfish" not in str(request) and "hunter2" not in sbx.output()


def test_nothing_is_lost_or_repeated_across_refusals_a_crash_and_a_new_log(sbx, state, closing):
    collector = closing(Collector())
    guard_decides("before")
    sbx.start(env=collector.env)
    eventually(lambda: export_cursor.backlog() == 0, 60)

    collector.status = 302
    guard_decides("redirected")
    eventually(lambda: sbx.json("daemon", "status")["export"] == {"backlog": 1, "error": "the collector answered 302"})
    sbx.stop(signal.SIGKILL)
    many = [f"while down {number}" for number in range(1500)]
    guard_decides(*many)
    collector.status, collector.most = 200, 600
    sbx.start(env=collector.env)
    eventually(lambda: export_cursor.backlog() == 0, 90)
    assert resources(collector) == ["before", "redirected", *many]

    for file in state.glob("log.db*"):
        file.unlink()
    guard_decides("in a new log")
    eventually(lambda: resources(collector)[-1] == "in a new log", 60)
    assert len(collector.unique()) == len(collector.records)


def test_a_record_that_the_collector_never_takes_holds_up_no_other(sbx, state, closing):
    collector = closing(Collector())
    receive = collector.routes["/v1/logs"]
    collector.routes["/v1/logs"] = lambda sent: sent.reply(b"", 400) if b"too old" in sent.body else receive(sent)
    guard_decides("first", "too old 1", "too old 2", "middle", "too old 3", "last")
    collector.status = 400
    sbx.start(env=collector.env)
    stuck = {"backlog": 6, "error": "the collector answered 400"}
    eventually(lambda: sbx.json("daemon", "status")["export"] == stuck, 60)
    assert "the collector answered 400" in sbx("doctor").stdout

    collector.status = 200
    eventually(lambda: export_cursor.backlog() == 0, 40)
    assert {record["sbx.resource"] for record in collector.unique()} == {"first", "middle", "last"}
    assert sbx.json("daemon", "status")["export"]["rejected"] == 3
    assert "rejected 3 decisions" in sbx("doctor").stdout


def test_an_endpoint_without_its_scheme_is_named(sbx):
    sbx.start(env={"OTEL_EXPORTER_OTLP_ENDPOINT": "127.0.0.1:4318"})
    eventually(lambda: "must start with http://" in sbx.json("daemon", "status")["export"]["error"], 60)


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({}, False),
        ({"EXPORTER_OTLP_ENDPOINT": ""}, False),
        ({"EXPORTER_OTLP_LOGS_ENDPOINT": "http://127.0.0.1:4318/v1/logs"}, True),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318", "SDK_DISABLED": "TRUE"}, False),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318", "LOGS_EXPORTER": "none"}, False),
    ],
)
def test_the_switches(monkeypatch, variables, wanted):
    monkeypatch.setattr(otlp_collector.os, "environ", {f"OTEL_{name}": value for name, value in variables.items()})
    assert otlp_collector.is_wanted() is wanted


def test_metrics_count_every_decision_and_no_rule_opens_their_port(sbx, state, origin, tmp_path, closing):
    admin, collector = Admin(tmp_path / "admin"), closing(Collector())
    serial = admin.publish(allow=["origin.test", "localhost"]).serial
    sbx("org", "join", admin.bundle, "--key", admin.key)
    sbx.start("--metrics", "127.0.0.1:0", env={**collector.env, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    url = f"http://{sbx.listeners['metrics'][0]}/metrics"
    guard_decides("terraform destroy")
    sbx.curl(origin.url(), origin.url())
    assert "one of the daemon's own listeners" in sbx.curl(url).stdout

    def scrape():
        families = text_string_to_metric_families(sbx.run("curl", "-sSf", url).stdout)
        return {(one.name, *sorted(one.labels.values())): one.value for family in families for one in family.samples}

    eventually(lambda: scrape()[("sbx_export_backlog",)] == 4)
    samples = scrape()
    assert samples["sbx_decisions_total", "allow", "default", "forward", "network"] == 2
    assert samples["sbx_decisions_total", "default", "deny", "forward", "network"] == 1
    assert samples["sbx_decisions_total", "build", "command", "deny", "guard"] == 1
    assert (samples[("sbx_org_sync_ok",)], samples[("sbx_org_serial",)]) == (1, serial)
    log_writer.append([connection("a.test:443", sandbox=f"make-{sandboxes.ephemeral_suffix()}") for _ in range(2)])
    assert [count for key, count in scrape().items() if "make-once" in key] == [2]
    eventually(lambda: "gRPC is not supported" in sbx.output(), 60)
    assert not collector.requests


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_nothing_is_sent_until_retry_after_has_passed(sbx, state, closing, status, as_date):
    collector, times = closing(Collector()), []
    receive = collector.routes["/v1/logs"]

    def busy_at_first(sent):
        times.append(time.time())
        if len(times) > 1:
            return receive(sent)
        return sent.reply(b"", status, Retry_After=formatdate(times[0] + 5, usegmt=True) if as_date else "4")

    collector.routes["/v1/logs"] = busy_at_first
    guard_decides("waits")
    sbx.start(env=collector.env)
    eventually(lambda: collector.records, 60)
    assert times[1] - times[0] >= 4
    assert f"the collector answered {status}, and asked for a wait of" in sbx.output()


@pytest.mark.parametrize("wait", ["600", "9" * 30])
def test_a_stop_during_the_wait_sends_nothing(sbx, state, closing, wait):
    collector = closing(Collector())
    collector.routes["/v1/logs"] = lambda sent: sent.reply(b"", 429, Retry_After=wait)
    guard_decides("waits")
    sbx.start(env=collector.env)
    eventually(lambda: f"a wait of {min(int(wait), 3600)} s" in sbx.json("daemon", "status")["export"]["error"], 60)
    sbx.stop()
    assert (len(collector.requests), export_cursor.backlog()) == (1, 1)


@pytest.mark.parametrize("variable", ["OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL"])
@pytest.mark.parametrize("protocol", ["http/json", " HTTP/JSON ", "http", "grpc"])
def test_only_protobuf_over_http_is_accepted(monkeypatch, variable, protocol):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318", variable: protocol}
    monkeypatch.setattr(otlp_collector.os, "environ", variables)
    with pytest.raises(SbxError, match="is not supported; set OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=http/protobuf"):
        otlp_collector.check_settings()
    variables["OTEL_EXPORTER_OTLP_LOGS_PROTOCOL"] = "http/protobuf"
    otlp_collector.check_settings()


def test_json_is_refused_and_not_sent_as_protobuf(sbx, state, closing):
    collector = closing(Collector())
    guard_decides("stays")
    sbx.start(env={**collector.env, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"})
    eventually(lambda: "http/json is not supported" in sbx.json("daemon", "status")["export"]["error"], 60)
    assert (collector.requests, export_cursor.backlog()) == ([], 1)
