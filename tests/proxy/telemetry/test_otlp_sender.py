"""The sender's own TLS context keeps what the exporter's would have done."""

import ssl

import pytest

from sbx.policy.errors import SbxError
from sbx.proxy.telemetry.otlp_sender import Sender
from sbx.store.daemon.outbound import OutboundRoute
from sbx.store.log import reader as log_reader
from sbx.store.log import writer as log_writer
from support.blocked_chain import CAUSE, Chain, blocking
from support.decisions import connection
from support.teams import Collector


@pytest.fixture
def send(state, monkeypatch):
    assert log_writer.append([connection("a.test:443")])

    def send(collector, proxy=None, **variables):
        for name, value in collector.env.items():
            monkeypatch.setenv(name, value)
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))
        Sender(OutboundRoute(lambda _url: proxy)).send("log", log_reader.events_after(0, log_reader.Filter(), 1))

    return send


def test_the_usual_roots_and_the_name_are_checked(send, closing, authority, monkeypatch):
    collector, misnamed = (closing(Collector(authority.server_context(name))) for name in ("127.0.0.1", "other.test"))
    with pytest.raises(SbxError, match="SSLError"):
        send(collector)
    monkeypatch.setattr("requests.adapters.DEFAULT_CA_BUNDLE_PATH", authority.file)
    with pytest.raises(SbxError, match="SSLError"):
        send(misnamed)
    send(collector)
    assert (len(collector.records), misnamed.requests) == (1, [])


def test_a_client_certificate_is_shown(send, closing, authority, tmp_path):
    context = authority.server_context("127.0.0.1")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(authority.file)
    authority.issue("client.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    collector = closing(Collector(context))
    send(collector, CERTIFICATE=authority.file, CLIENT_CERTIFICATE=tmp_path / "client.pem")
    assert len(collector.records) == 1


def test_a_blocked_key_is_refused_through_a_proxy(send, sbx, closing, tmp_path):
    chain = Chain(tmp_path, "upper")
    collector = closing(Collector(chain.server_context()))
    sbx.write_policy(allow=["localhost"])
    with blocking(chain.list_file), pytest.raises(SbxError, match=CAUSE):
        send(collector, sbx.start().proxy, CERTIFICATE=chain.root_file)
    assert collector.requests == []
    sbx.logged("allowed", host=f"127.0.0.1:{collector.port}")
