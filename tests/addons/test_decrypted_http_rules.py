"""Rules on methods and paths, inside TLS. The origin, the log and `sbx policy check http` must all agree."""

import json
import ssl

import pytest

from support.boxes import ask
from support.origins import NAMES, TcpOrigin


def rule(decision, methods, *paths):
    lines = [f'decision = "{decision}"', 'resources = ["origin.test"]', f"methods = {json.dumps(methods.split())}"]
    return "\n".join(["[[network]]", *lines, f"paths = {json.dumps(paths or ['/**'])}", ""])


def seen(origin):
    return [(request.method, request.target) for request in origin.requests]


def test_recipe_a_read_only_api(new_box, tls_origin):
    box = new_box()
    box.sbx("policy", "allow", "network", "origin.test", "--method", "GET", "--sandbox", box.name)
    connection = box.https(tls_origin.port)
    methods = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "GET")
    assert [ask(connection, method, "/v1/items")[0] for method in methods] == [200, 403, 403, 403, 403, 200, 200]
    assert ask(connection, "GET", "/v1/items", X_HTTP_Method_Override="DELETE")[0] == 403
    assert [method for method, _ in seen(tls_origin)] == ["GET", "HEAD", "GET"]
    assert box.logged("allowed", proxy_type="forward")["count"] == 3


def test_a_deny_on_get_covers_head(box, tls_origin):
    box.rules(rule("deny", "GET", "/private/**"))
    connection = box.https(tls_origin.port)
    assert [ask(connection, method, "/private/x")[0] for method in ("GET", "HEAD", "POST")] == [403, 403, 200]


def test_an_http_allow_cannot_narrow_a_host_allow(box, tls_origin, authority):
    box.rules(rule("allow", "GET", "/v1/**"))
    assert box.fetch(tls_origin.url("/other"), "-X", "DELETE", "--cacert", authority.file)[0] == 200
    box.logged("allowed", proxy_type="forward-bypass")


def test_a_host_deny_beats_an_http_allow(new_box, tls_origin):
    box = new_box()
    box.rules(rule("allow", "ANY"), deny=["origin.test"])
    assert "403" in box.curl(tls_origin.url()).stderr
    assert tls_origin.connections == 0


def test_a_path_is_judged_as_the_origin_will_read_it(new_box, tls_origin):
    box = new_box()
    box.rules(rule("allow", "GET", "/public/**"))
    connection = box.https(tls_origin.port)
    escapes = ["../", "%2e%2e/", "%2E./", "..%2f", "%252e%252e/", "..;/", "..\\", "a/../../"]
    for escape in escapes:
        assert ask(connection, "GET", f"/public/{escape}secret")[0] == 403, escape
    assert ask(connection, "GET", "/public/a/../b")[0] == 200
    assert seen(tls_origin) == [("GET", "/public/a/../b")]


@pytest.mark.parametrize("protocol", ["--http1.1", "--http2"])
def test_a_path_is_forwarded_byte_for_byte(new_box, tls_origin, protocol):
    box = new_box()
    box.rules(rule("allow", "GET"))
    targets = ["/@scope%2fname", "/b/a%2Fb%20c+d//e/./f?x=%2f&y=a+b&&z", "/%7euser/%C3%A9;v=1?"]
    box.curl("--path-as-is", protocol, *map(tls_origin.url, targets))
    assert seen(tls_origin) == [("GET", target) for target in targets]


def test_the_offline_check_agrees_with_the_proxy(box, tls_origin):
    box.rules(rule("deny", "POST DELETE", "/admin/**"))
    connection = box.https(tls_origin.port)
    for method, path, allowed in [("POST", "//ADMIN/x", False), ("GET", "/admin", True), ("DELETE", "/x", True)]:
        options = ("--method", method, "--sandbox", box.name)
        offline = box.sbx("policy", "check", "http", tls_origin.url(path), *options, check=False)
        assert (offline.returncode == 0, ask(connection, method, path)[0] == 200) == (allowed, allowed)


def test_events_carry_method_and_path_but_no_query(box, tls_origin):
    box.rules(rule("deny", "POST"))
    box.values.append("query-value-91b2")
    connection = box.https(tls_origin.port)
    for method in ("GET", "POST"):
        ask(connection, method, "/v1/items?token=query-value-91b2")
    events = [(event["method"], event["path"], event["proxy_type"]) for event in box.events(2)]
    assert events == [("GET", "/v1/items", "forward"), ("POST", "/v1/items", "forward")]


def test_a_host_header_for_another_site_is_refused_even_as_the_second_request(box, tls_origin):
    key, connection = box.key_for("origin.test"), box.https(tls_origin.port)
    assert ask(connection)[0] == 200
    assert ask(connection, Host=f"other.test:{tls_origin.port}", X_Key=key)[0] == 403
    assert ask(connection, "GET", f"https://other.test:{tls_origin.port}/", Host="origin.test", X_Key=key)[0] == 403
    assert len(tls_origin.requests) == 1
    box.logged("blocked", rule="host-mismatch")


def test_a_server_name_for_another_site_is_refused(box, tls_origin):
    box.key_for("origin.test")
    with pytest.raises(OSError), box.tunnel(tls_origin.port) as tunnel:
        box.tls_context().wrap_socket(tunnel, server_hostname="other.test")
    box.logged("blocked", rule="host-mismatch")


@pytest.mark.parametrize("encrypted", [False, True], ids=["raw", "inside-tls"])
def test_a_connection_that_needs_a_decision_and_cannot_be_read_is_refused(box, closing, authority, encrypted):
    received = []
    context = authority.server_context(*NAMES) if encrypted else None
    origin = closing(TcpOrigin(lambda sock: received.append(sock.recv(100)), context))
    box.rules(rule("deny", "POST"))
    sock = box.tunnel(origin.port)
    with box.tls_context().wrap_socket(sock, server_hostname="origin.test") if encrypted else sock as sock:
        sock.sendall(b"\x00\x01not HTTP\r\n\r\n")
        box.logged("blocked", rule="unreadable")
    assert not any(received)


def test_a_strict_client_accepts_the_proxys_certificates(box, tls_origin):
    for host in ("origin.test", "127.0.0.1"):
        box.key_for(host)
        context = box.tls_context()
        assert context.verify_flags & ssl.VERIFY_X509_STRICT
        assert ask(box.https(tls_origin.port, host, context)) == (200, "hello")
