"""Names, the addresses behind them, and agreement with `sbx policy check`. Every address here is loopback."""

import json

from sbx import check_host
from support.origins import HttpOrigin
from support.wire import ask, connect, get, read_to_end

ALLOW = ["origin.test", "*.example.test", "**.deep.test", "api[12].test", "bücher.test", "localhost"]
DENY = ["ads.example.test", "127.0.0.2"]
CASES = {
    "origin.test": True,
    "ORIGIN.Test.": True,
    "sub.origin.test": False,
    "a.example.test": True,
    "a.b.example.test": False,
    "example.test": False,
    "ads.example.test": False,
    "ADS.example.test": False,
    "ads.example.test.": False,
    "[ads.example.test]": False,
    "deep.test": True,
    "a.b.deep.test": True,
    "api1.test": True,
    "api3.test": False,
    "xn--bcher-kva.test": True,
    "localhost": True,
    "host.docker.internal": True,
    "127.0.0.1": True,
    "2130706433": True,
    "0x7f.1": True,
    "[::ffff:127.0.0.1]": True,
    "127.0.0.2": False,
    "0177.0.0.2": False,
    "2130706434": False,
    "[::ffff:7f00:2]": False,
}


def test_check_and_the_live_proxy_agree(proxy, origin, state, resolver):
    proxy.write_policy(allow=ALLOW, deny=DENY)
    for host, allowed in CASES.items():
        target = f"{host}:{origin.port}"
        assert check_host(target).allowed is allowed, host
        assert connect(proxy, target)[1] == (200 if allowed else 403), host
        assert ask(proxy.connect(), get(f"http://{target}/", target))[0] in ((200,) if allowed else (400, 403)), host
    assert len(origin.requests) == sum(CASES.values())
    assert all(check_host(name).allowed for name in resolver.asked)
    checked = json.loads(proxy("policy", "check", "network", "ADS.example.test.", "--json", check=False).stdout)
    assert proxy.logged("blocked", host=f"ads.example.test:{origin.port}")["reason"] == checked["reason"]


def test_with_no_allow_rule_nothing_passes(sbx, path_flags, origin, resolver):
    sbx.start("--policy", "deny-all", *path_flags)
    for host in ("origin.test", "localhost", "127.0.0.1"):
        assert connect(sbx, f"{host}:{origin.port}")[1] == 403
        assert ask(sbx.connect(), get(origin.url(host=host), host))[0] == 403
    assert (origin.connections, resolver.asked) == (0, [])


def test_loopback_needs_a_rule_of_its_own(proxy, origin):
    proxy.write_policy(allow=["**", "origin.test", "0.0.0.0/0"])
    for host in ("origin.test", "localhost", "127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]"):
        sock, status = connect(proxy, f"{host}:{origin.port}")
        assert status == 403
        assert f"sbx policy allow network localhost:{origin.port}" in read_to_end(sock).decode()
        assert ask(proxy.connect(), get(origin.url(host=host), host))[0] == 403
    assert origin.connections == 0
    assert proxy.logged("blocked", rule="address-blocked", reason="loopback address 127.0.0.1")


def test_only_a_judged_address_is_dialled(proxy, origin, closing, resolver):
    forbidden = closing(HttpOrigin(host="127.0.0.2", port=origin.port))
    proxy.write_policy(allow=["origin.test", "127.0.0.1", "127.0.0.3"])
    resolver.records["origin.test"] = ["127.0.0.2", "127.0.0.3", "127.0.0.1"]
    for flags in ((), ("--proxytunnel",)):
        resolver.asked.clear()
        assert proxy.curl(*flags, origin.url()).stdout == "hello"
        assert len(resolver.asked) == 2, "one lookup, of A and AAAA, and no second one for the dial"
    resolver.records["origin.test"] = ["127.0.0.2"]
    assert connect(proxy, f"origin.test:{origin.port}")[1] == 403
    assert forbidden.connections == 0


def test_lookups_are_remembered_for_their_time_to_live(proxy, origin, resolver):
    resolver.ttl = 60
    assert [connect(proxy, f"origin.test:{origin.port}")[1] for _ in range(5)] == [200] * 5
    assert len(resolver.asked) == 2


def test_the_daemons_own_listener_is_never_reached(proxy):
    for host in ("localhost", "127.0.0.1", "origin.test", "0.0.0.0"):
        assert connect(proxy, f"{host}:{proxy.port}")[1] == 403, host
    assert ask(proxy.connect(), get("/", f"127.0.0.1:{proxy.port}"))[0] == 403
    assert proxy("policy", "check", "network", f"localhost:{proxy.port}", check=False).returncode == 1
    assert proxy.logged("blocked", reason="one of the daemon's own listeners")
