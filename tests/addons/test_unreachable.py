"""However an allowed origin fails before it can answer, the client, the log and the daemon's messages say why."""

import datetime
import socket
import ssl
import struct
import sys

import pytest
import trustme

from support.boxes import Box, ask
from support.origins import HttpOrigin, TcpOrigin
from support.waiting import eventually
from support.wire import read_to_end

IMPATIENT = "from sbx.addons import tls; tls.HANDSHAKE_SECONDS = 2; from sbx.cli.main import main; main()"


def serving(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    return HttpOrigin(context)


def self_signed():
    root, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with root.cert_pem.tempfile() as certificate, root.private_key_pem.tempfile() as key:
        context.load_cert_chain(certificate, key)
    return HttpOrigin(context)


def wanting_a_client_certificate(authority, version):
    context = authority.server_context("origin.test")
    context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, version

    # The socket is kept open, as closing it with the request unread would send a reset in place of the alert.
    def serve(sock):
        with pytest.raises(ssl.SSLError):
            context.wrap_socket(sock.dup(), server_side=True)
        sock.shutdown(socket.SHUT_WR)
        read_to_end(sock)

    return TcpOrigin(serve)


def reset(sock):
    sock.recv(4096)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@pytest.fixture
def box(sbx, authority):
    box = Box(sbx, "box")
    box.allow("origin.test", "localhost")
    sbx.start("--upstream-ca", authority.file, program=[sys.executable, "-c", IMPATIENT])
    box.key_for("origin.test")
    yield box
    assert "level=error" not in sbx.output()


def rows(box, port):
    return [(row["reason"], row["count"]) for row in box.sbx.rows("allowed", host=f"origin.test:{port}")]


def test_each_failure_is_one_row_with_its_cause(box, authority, closing):
    past = {"not_before": datetime.datetime(2001, 1, 1), "not_after": datetime.datetime(2002, 1, 1)}
    failures = [
        (self_signed(), "self-signed certificate"),
        (serving(trustme.CA().issue_cert("origin.test")), "unable to get local issuer certificate"),
        (serving(authority._ca.issue_cert("origin.test", **past)), "certificate has expired"),
        (serving(authority.issue("other.test")), "the certificate is for another host"),
        (wanting_a_client_certificate(authority, ssl.TLSVersion.TLSv1_2), "TLS alert handshake_failure"),
        (TcpOrigin(lambda sock: sock.recv(4096) and sock.sendall(b"HTTP/1.1 400 No\r\n\r\n")), "does not speak TLS"),
        (TcpOrigin(lambda sock: sock.recv(4096)), "connection closed"),
        (TcpOrigin(reset), "connection closed"),
        (TcpOrigin(read_to_end), "the TLS handshake timed out"),
    ]
    for origin, cause in failures:
        status, body = box.fetch(f"https://origin.test:{closing(origin).port}/")
        assert status == 502
        assert cause in body
        reason = f"unreachable: {body.partition('which policy allows: ')[2].strip()}"
        assert eventually(lambda origin=origin: rows(box, origin.port)) == [(reason, 1)]
        assert f'host=origin.test:{origin.port} cause="{reason.partition(": ")[2]}"' in box.sbx.output()
        assert not getattr(origin, "requests", None)
    assert box.sbx.rows("blocked") == []


def test_an_alert_after_the_handshake_is_a_cause_too(box, authority, closing):
    origin = closing(wanting_a_client_certificate(authority, ssl.TLSVersion.TLSv1_3))
    status, body = box.fetch(f"https://origin.test:{origin.port}/")
    assert status == 502
    assert "TLS alert certificate_required" in body
    assert box.logged("allowed", reason="unreachable: the origin sent the TLS alert certificate_required")


def test_a_failure_is_logged_though_no_request_follows(box, authority, closing):
    misnamed, silent = closing(serving(authority.issue("other.test"))), closing(TcpOrigin(read_to_end))
    box.tls(misnamed.port).close()
    assert box.curl("-m", "1", f"https://origin.test:{silent.port}/").returncode == 28
    for origin, cause in ((misnamed, "for another host"), (silent, "timed out")):
        [(reason, count)] = eventually(lambda origin=origin: rows(box, origin.port))
        assert (reason.startswith("unreachable: "), reason.endswith(cause), count) == (True, True, 1)
    assert box.sbx.rows("blocked") == []


def test_the_next_request_tries_again(box, authority, closing):
    origin = closing(serving(authority.issue("other.test")))
    connection = box.https(origin.port)
    assert ask(connection)[0] == 502
    origin._context = authority.server_context("origin.test")
    assert ask(connection, "POST", "/", b"body") == (200, "hello")
    assert [event["reason"].partition(":")[0] for event in box.events(2)] == ["unreachable", ""]


def test_a_plain_request_to_a_closed_port_is_unreachable(box):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        assert box.fetch(f"http://origin.test:{port}/")[0] == 502
    assert eventually(lambda: rows(box, port)) == [("unreachable: Connection refused", 1)]
    assert 'event="an allowed host is unreachable"' in box.sbx.output()
