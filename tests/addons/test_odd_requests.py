"""Unusual requests pass if they are valid, and each that is not leaves one row in the log."""

import socket
import sys

import pytest

from support.wire import ask, basic, connect, get, read_to_end, tunnel

MALFORMED = [
    "GET {url}/a b?k=hush HTTP/1.1\r\n{headers}",
    "GET {url}/ HTTP/one\r\n{headers}",
    "GET {url}#hush HTTP/1.1\r\n{headers}",
    "GET http://me:hush@{target}/ HTTP/1.1\r\n{headers}",
    "GET http://origin.test:99999/ HTTP/1.1\r\n{headers}",
    "GET ftp://{target}/ HTTP/1.1\r\n{headers}",
    "CONNECT {target}0000 HTTP/1.1\r\n{headers}",
    "GET {url}/ HTTP/1.1\r\n{headers}Authorization hush\r\n",
    "GET {url}/ HTTP/1.1\r\n{headers}X: a\0b\r\n",
    "PUT {url}/ HTTP/1.1\r\n{headers}Content-Length: hush\r\n",
    "PUT {url}/ HTTP/1.1\r\n{headers}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
]


def test_python_fetches_a_url_whose_query_follows_the_host(proxy, origin):
    fetch = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"
    env = {"http_proxy": f"http://127.0.0.1:{proxy.port}"}
    assert proxy.run(sys.executable, "-c", fetch, origin.url("?to=/a"), env=env).stdout == "hello\n"
    assert [seen.target for seen in origin.requests] == ["/?to=/a"]


def test_a_path_arrives_byte_for_byte(proxy, origin):
    paths = [b"/caf\xc3\xa9", b"/caf\xe9", b"/a?b=http://c/d", b"/a@b"]
    for path in paths:
        assert ask(proxy.connect(), b"GET %s%s HTTP/1.1\r\n\r\n" % (origin.url("").encode(), path)) == (200, "hello")
    assert [seen.target.encode("latin-1") for seen in origin.requests] == paths
    assert proxy.logged("allowed", count=len(paths))


@pytest.mark.parametrize("name", ["straße.test", "xn--strae-oqa.test"])
def test_a_newer_international_name_is_judged_like_any_other(proxy, origin, name):
    request = get(origin.url(host=name), "xn--strae-oqa.test")
    assert ask(proxy.connect(), request)[0] == 403
    assert connect(proxy, f"{name}:{origin.port}")[1] == 403
    proxy("policy", "allow", "network", "straße.test")
    assert connect(proxy, f"{name}:{origin.port}")[1] == 200
    assert ask(proxy.connect(), request) == (200, "hello")
    assert proxy.logged("allowed", host=f"xn--strae-oqa.test:{origin.port}", proxy_type="forward", count=1)


def test_each_malformed_request_is_logged_once_for_its_sandbox(proxy, origin):
    proxy("create", "build")
    target = f"origin.test:{origin.port}"
    headers = f"Host: {target}\r\n{basic(proxy.json('env', 'build')['HTTP_PROXY'])}"
    for request in MALFORMED:
        text = request.format(url=origin.url(""), target=target, headers=headers)
        assert ask(proxy.connect(), f"{text}\r\n")[0] == 400, request
    for end in ("", "\r\n\r\n"):
        assert ask(proxy.connect(), f"GET {origin.url()} HTTP/1.1\r\n{headers}X: {'a' * 263_000}{end}")[0] == 431
    proxy.stop()
    rows = [(event["sandbox_id"], event["host"], event["rule"]) for event in proxy.events()]
    assert rows == [("build", target, "bad-request")] * (len(MALFORMED) + 2)
    assert "hush" not in str(proxy.events()) + proxy.output()
    assert origin.connections == 0


def test_the_host_of_a_malformed_request_is_read_from_its_head_alone(proxy):
    hosts = {
        "CONNECT origin.test:443 HTTP/1.1\r\nHost: origin.test\r\nbad\r\n\r\n": "origin.test:443",
        "GET http://origin.test/ HTTP/1.1\r\nHost: other.test\r\nbad\r\n\r\n": "origin.test:80",
        "GET / HTTP/1.1\r\n\r\n": "<unreadable>:80",
        "POST / HTTP/1.1\nbad\n\nhost: hush\n": "<unreadable>:80",
        "a=1\r\nhost: hush\r\n\r\n": "<unreadable>:80",
    }
    for request in hosts:
        assert ask(proxy.connect(), request)[0] == 400, request
    proxy.stop()
    assert [event["host"] for event in proxy.events()] == list(hosts.values())


def test_an_endless_chunk_header_is_not_logged_as_a_second_request(proxy, origin):
    sock = proxy.connect()
    sock.sendall(f"PUT {origin.url()} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode())
    proxy.logged("allowed")
    assert ask(sock, f"1;{'a' * 263_000}")[0] == 431
    proxy.stop()
    assert [event["rule"] for event in proxy.events()] == ["domain-allowed"]


def test_spare_line_breaks_and_an_empty_port_do_no_harm(proxy, origin):
    sock = proxy.connect()
    for _ in range(2):
        assert ask(sock, f"\r\n{get(origin.url(), 'origin.test')}") == (200, "hello")
    assert ask(sock, get("http://other.test:/", "other.test"))[0] == 403
    assert proxy.logged("blocked", host="other.test:80", rule="domain-blocked", count=1)


def test_a_malformed_request_in_a_tunnel_is_logged_under_its_target(proxy, origin):
    target = f"origin.test:{origin.port}"
    sock = tunnel(proxy, target)
    assert ask(sock, get("/", target)) == (200, "hello")
    assert ask(sock, get("/", "other.test", "no colon\r\n"))[0] == 400
    assert proxy.logged("blocked", host=target, rule="bad-request", count=1)
    assert len(origin.requests) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="transparent mode needs Linux")
def test_a_direct_connection_to_the_transparent_port_is_closed_and_logged(sbx, origin):
    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx.start("--transparent", "127.0.0.1:0")
    (address,) = sbx.json("daemon", "status")["listeners"]["transparent"]
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 30) as sock:
        sock.sendall(get(origin.url(), "origin.test").encode())
        assert read_to_end(sock) == b""
    assert sbx.logged("blocked", sandbox_id="default", host=address, rule="bad-request", count=1)
    assert origin.connections == 0
