"""What a command under `sbx run` can reach. Every origin is on the host's loopback."""

import sys

import pytest

from support.namespaces import need
from support.origins import HttpOrigin, TcpOrigin
from support.waiting import eventually
from support.wire import read_head

DIRECT = "curl -sS --noproxy '*'"
WAYS = pytest.mark.parametrize("curl", ["curl -sS", DIRECT], ids=["proxy-variables", "transparent"])


def test_both_ways_out_meet_the_policy_under_the_sandboxs_name(box, origin, tls_origin):
    box.policy(allow=["origin.test", "localhost"])
    urls = f"{origin.url()} {tls_origin.url()}"
    assert box(f"curl -sS {urls}; {DIRECT} {urls}").stdout == "hello" * 4
    for port, label in ((origin.port, "forward"), (tls_origin.port, "forward-bypass")):
        box.logged("allowed", host=f"origin.test:{port}", proxy_type=label)
        box.logged("allowed", host=f"origin.test:{port}", proxy_type="transparent")


@WAYS
def test_a_blocked_https_request_gets_a_readable_403(box, tls_origin, curl):
    box.policy(allow=["origin.test:1"])
    lines = box(f"{curl} -w '%{{http_code}}' {tls_origin.url()}").stdout.splitlines()
    assert (lines[0], lines[-1]) == (f"Blocked by network policy: origin.test:{tls_origin.port}", "403")
    assert f"  try: sbx policy allow network origin.test:{tls_origin.port} --sandbox {box.name}" in lines
    assert tls_origin.connections == 0
    assert box.logged("blocked", host=f"origin.test:{tls_origin.port}")["count"] == 1


def test_the_ca_is_trusted_with_no_variable_at_all(box):
    script = "env -i curl -sS -x $HTTPS_PROXY https://denied.test"
    assert box(script).stdout.startswith("Blocked by network policy: denied.test:443")


def test_the_sandbox_has_a_loopback_of_its_own(box, origin):
    box.policy(allow=["localhost"])
    (box.workspace / "page").write_text("from the dev server")
    fetch = f"curl -sS --retry 30 --retry-connrefused --retry-delay 1 localhost:{origin.port}/page"
    done = box(f"{sys.executable} -m http.server {origin.port} >/dev/null 2>&1 & {fetch}")
    assert (done.stdout, origin.connections) == ("from the dev server", 0)


@WAYS
def test_the_host_is_reached_on_the_allowed_port_only(box, origin, closing, curl):
    other = closing(HttpOrigin())
    box.policy(allow=[f"localhost:{origin.port}"])
    urls = " ".join(server.url(host="host.docker.internal") for server in (origin, other))
    assert box(f"{curl} {urls}").stdout.startswith(f"helloBlocked by network policy: localhost:{other.port}")
    assert (len(origin.requests), other.connections) == (1, 0)


def test_the_daemons_own_port_is_never_reached(box):
    box.policy(allow=["localhost"])
    assert "own listeners" in box(f"{DIRECT} host.docker.internal:{box.sbx.port}").stdout


def test_raw_tcp_goes_by_name_when_the_server_speaks_first(box, closing):
    server = closing(TcpOrigin(lambda sock: sock.sendall(b"220 ready\n")))
    box.policy(allow=[f"mail.test:{server.port}", "localhost"])
    assert box(f"cat < /dev/tcp/mail.test/{server.port}").stdout == "220 ready\n"
    box.logged("allowed", host=f"mail.test:{server.port}", proxy_type="network")


def test_a_denied_lookup_udp_and_icmp_fail_and_are_logged(box):
    need("dig", "ping")
    box.policy(allow=["origin.test", "localhost"])
    script = """
        getent hosts leak.test || echo no name
        dig +short +tcp origin.test
        echo x > /dev/udp/origin.test/443 || echo no udp
        ping -nc1 -W1 origin.test >/dev/null || echo no ping
    """
    assert box(script).stdout.splitlines() == ["no name", "169.254.1.2", "no udp", "no ping"]
    assert "leak.test" not in box.sbx.resolver.asked
    box.logged("blocked", host="leak.test", proxy_type="network", reason="default-deny")
    box.logged("blocked", host="origin.test:443", proxy_type="network", reason="udp is always blocked")
    box.logged("blocked", host="origin.test", proxy_type="network", reason="icmp is always blocked")


def test_the_command_has_no_say_over_its_network_or_the_kernel(box):
    need("nft", "ip")
    script = """
        PATH=$PATH:/usr/sbin:/sbin
        ls /proc/sys/net/ipv4/conf | xargs
        grep -E '^(Cap(Eff|Bnd)|NoNewPrivs)' /proc/self/status | cut -f2 | xargs
        nft list ruleset >/dev/null 2>&1 || echo no rules
        unshare --user true 2>/dev/null || echo no namespaces
        find /proc -path '/proc/[0-9]*' -prune -o -type f -writable -perm -u=w ! -perm -o=w -user 0 -print
        touch -c -r /dev/zero /dev/zero 2>/dev/null || echo no change to a device
    """
    assert box(script).stdout.splitlines() == [
        "all default lo",
        "0000000000000000 0000000000000000 1",
        "no rules",
        "no namespaces",
        "no change to a device",
    ]


def test_a_secret_arrives_while_the_sandbox_holds_only_its_placeholder(box, tls_origin):
    box.policy(allow=["origin.test", "localhost"])
    box.sbx("create", box.name)
    secret = ("--sandbox", box.name, "--host", "origin.test", "--env", "API_KEY", "--value-stdin")
    box.sbx("secret", "set-custom", *secret, input="the-real-key")
    script = f"""
        curl -sS -H "Authorization: Bearer $API_KEY" {tls_origin.url()}
        env; tr -cd '[:print:]' < /run/sbx/orders
    """
    done = box(script, env={"API_KEY": "the-real-key"})
    assert tls_origin.requests[0].headers["Authorization"] == "Bearer the-real-key"
    assert done.stdout.startswith("hello")
    assert "the-real-key" not in done.stdout


@WAYS
def test_cloud_calls_meet_the_command_rules_by_default(box, authority, closing, curl):
    endpoint = "ec2.us-east-1.amazonaws.com"
    mock = closing(HttpOrigin(authority.server_context(endpoint)))
    box.sbx.resolver.records[endpoint] = ["127.0.0.1"]
    box.policy(allow=[endpoint, "localhost"])
    calls = (
        f"{curl} -d Action={action} {mock.url(host=endpoint)}" for action in ("DescribeRegions", "TerminateInstances")
    )
    shown = box("; ".join(calls)).stdout
    assert shown.startswith("hello")
    assert "aws_ec2_terminate" in shown
    assert [seen.body for seen in mock.requests] == [b"Action=DescribeRegions"]
    box.logged("blocked", type="command", rule="aws_ec2_terminate")


def test_raw_tcp_goes_through_the_upstream_proxy_too(lone_box, origin, closing):
    heads = []

    def parent(sock):
        heads.append(read_head(sock))
        sock.sendall(b"HTTP/1.1 200 OK\r\n\r\nfrom the parent")

    lone_box.policy(allow=["origin.test", "localhost"])
    lone_box.sbx.start("--upstream-proxy", f"127.0.0.1:{closing(TcpOrigin(parent)).port}")
    assert lone_box(f"cat < /dev/tcp/origin.test/{origin.port}").stdout == "from the parent"
    assert ([head.split()[1].decode() for head in heads], origin.connections) == ([f"origin.test:{origin.port}"], 0)


def test_a_removed_sandbox_reaches_nothing(box, origin):
    box.sbx.write_policy("everyone", allow=["everyone.test", f"localhost:{origin.port}"])
    with box.start(f"echo; read; curl -sS {origin.url(host='everyone.test')}; getent hosts everyone.test") as process:
        # `sbx rm` would stop the run first.
        next((box.sbx.home / "sandboxes").glob(f"{box.name}.*")).unlink()
        shown = process.communicate("\n")[0]
    assert ("the sandbox was removed" in shown, process.returncode, origin.connections) == (True, 2, 0)


def test_a_sandbox_outlives_a_restart_of_the_daemon(lone_box, origin):
    sbx = lone_box.sbx.start()
    lone_box.policy(allow=["origin.test", "localhost"])
    script = f"echo; read; {DIRECT} -m 0.3 {origin.url()}; echo $?; read; {DIRECT} {origin.url('/later')}"
    with lone_box.start(script) as process:
        sbx.stop()
        process.stdin.write("\n")
        assert (process.stdout.readline(), origin.connections) == ("28\n", 0)
        sbx.start("--no-fast-path")
        eventually(lambda: sbx.json("daemon", "status")["runs"] == {"lone": 1})
        assert process.communicate("\n")[0] == "hello"
    assert [seen.target for seen in origin.requests] == ["/later"]
    eventually(lambda: sbx.json("daemon", "status")["runs"] == {})


def test_a_dev_server_is_reached_by_every_name_of_the_sandbox(box):
    box.name = f"own-{box.name}"
    script = f"""
        echo mine > page; {sys.executable} -m http.server 8000 >/dev/null 2>&1 &
        until curl -s localhost:8000 >/dev/null; do sleep 0.1; done
        for name in 0.0.0.0 192.0.0.8 $(hostname); do curl -sS $name:8000/page; done
        getent ahostsv6 $(hostname) >/dev/null; hostname -f; getent hosts last.test
    """
    assert box(script, check=False).stdout.split() == ["mine", "mine", "mine", box.name]
    box.logged("blocked", host="last.test")
    assert [row["host"] for row in box.sbx.rows("blocked", sandbox_id=box.name)] == ["last.test"]
