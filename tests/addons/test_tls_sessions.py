"""TLS with an origin is resumed, but only by the same sandbox, with the same origin, and not for long."""

import ssl
from unittest.mock import Mock

import pytest

from sbx.addons import tls_sessions
from sbx.addons.tls_sessions import Peers, TlsSessions
from sbx.policy.network.hosts import Target
from support.origins import NAMES, HttpOrigin
from support.waiting import eventually


@pytest.fixture(params=[ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["TLS 1.2", "TLS 1.3"])
def telling_origin(request, closing, authority):
    """An origin that answers with how its connection began."""
    context = authority.server_context(*NAMES)
    context.maximum_version = request.param
    origin = closing(HttpOrigin(context))
    origin.routes["/"] = lambda handler: handler.reply(b"resumed" if handler.connection.session_reused else b"full")
    return origin


def test_a_session_serves_one_sandbox_and_one_name(new_box, telling_origin):
    box, other = new_box("**.test"), new_box("**.test")
    key = box.key_for("origin.test", "--host", "other.test", "--host", "uncertified.test")
    other.key_for("origin.test")

    assert box.fetch(telling_origin.url()) == (200, "full")
    eventually(lambda: box.fetch(telling_origin.url(), "-H", f"X-Key: {key}") == (200, "resumed"))
    assert telling_origin.requests[-1].headers["X-Key"] == box.values[0]
    assert other.fetch(telling_origin.url()) == (200, "full")
    assert box.fetch(telling_origin.url(host="other.test")) == (200, "full")

    # The same server would resume the session under any name, and so never show that its certificate does not fit.
    status, body = box.fetch(telling_origin.url(host="uncertified.test"))
    assert (status, "the certificate is for another host" in body) == (502, True)


def test_resuming_does_not_put_off_the_next_check_of_the_certificate(monkeypatch):
    sessions, peers, clock = TlsSessions(), Peers("box", Target("origin.test", 443)), Mock()
    monkeypatch.setattr(tls_sessions, "time", clock)
    sessions.keep(peers, Mock(), verified_at=0)
    clock.monotonic.return_value = tls_sessions.MAX_AGE_SECONDS - 1
    sessions.keep(peers, Mock(), sessions.find(peers).verified_at)
    clock.monotonic.return_value = tls_sessions.MAX_AGE_SECONDS
    assert sessions.find(peers) is None


def test_the_oldest_sessions_make_room():
    sessions = TlsSessions()
    all_peers = [Peers("box", Target("origin.test", port)) for port in range(tls_sessions.MAX_SESSIONS + 1)]
    for peers in all_peers:
        sessions.keep(peers, Mock(), verified_at=float("inf"))
    assert [peers for peers in all_peers if not sessions.find(peers)] == all_peers[:1]
