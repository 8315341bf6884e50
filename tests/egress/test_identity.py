"""Which sandbox a client is."""

import pytest

from sbx.egress.attempt import Refused
from sbx.egress.identity import identify
from sbx.store.snapshot import load_snapshot
from support.origins import TcpOrigin, echo
from support.wire import basic, connect, read_to_end, tunnel


def test_credentials_choose_the_sandbox_and_its_rules(proxy, origin):
    proxy("create", "build")
    proxy("policy", "allow", "network", "other.test", "--sandbox", "build")
    url = proxy.json("env", "build")["HTTPS_PROXY"]
    for flags in ((), ("--proxytunnel",)):
        assert proxy.curl(*flags, origin.url(host="other.test"), proxy=url).stdout == "hello"
        assert proxy.curl("-f", *flags, origin.url(host="other.test")).returncode != 0
    assert "--sandbox build" in proxy.curl(origin.url(host="third.test"), proxy=url).stdout
    assert [seen.headers["Proxy-Authorization"] for seen in origin.requests] == [None, None]
    assert proxy.logged("allowed", sandbox_id="build", count=2)
    assert proxy.logged("blocked", sandbox_id="default", count=2)


def test_a_wrong_token_is_407_and_is_not_logged(proxy, origin):
    proxy("create", "build")
    for login in ("build:not-the-token", "nobody:not-the-token", "default:"):
        assert connect(proxy, f"origin.test:{origin.port}", basic(f"//{login}@"))[1] == 407
        assert proxy.curl(
            "-w", "%{http_code}", origin.url(), proxy=f"http://{login}@127.0.0.1:{proxy.port}"
        ).stdout.endswith("407")
    assert origin.connections == 0
    assert proxy.logged("blocked", rule="unknown-sandbox", count=6)
    assert "not-the-token" not in str(proxy.events()) + proxy.output()


def test_a_source_address_comes_before_credentials(proxy, origin):
    proxy("create", "wide", "--source", "127.0.1.0/24")
    proxy("create", "narrow", "--source", "127.0.1.7")
    url = proxy.json("env", "wide")["HTTP_PROXY"]
    assert proxy.curl("--interface", "127.0.1.7", "-p", origin.url(), proxy=url).stdout == "hello"
    assert proxy.curl("--interface", "127.0.1.8", origin.url()).stdout == "hello"
    assert proxy.logged("allowed", sandbox_id="wide", count=1)
    assert proxy.logged("allowed", sandbox_id="narrow", count=1)


def test_removing_a_sandbox_closes_its_tunnels(proxy, closing):
    proxy("create", "build")
    login, target = basic(proxy.json("env", "build")["HTTP_PROXY"]), f"origin.test:{closing(TcpOrigin(echo)).port}"
    sock = tunnel(proxy, target, login)
    proxy("rm", "build")
    assert read_to_end(sock) == b""
    assert connect(proxy, target, login)[1] == 407


def test_a_client_from_elsewhere_is_no_sandbox(state):
    assert identify(load_snapshot(), "::ffff:127.0.0.1").sandbox == "default"
    with pytest.raises(Refused) as refusal:
        identify(load_snapshot(), "198.51.100.7")
    assert refusal.value.status == 407
