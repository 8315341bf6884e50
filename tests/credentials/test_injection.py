"""Placeholders become secrets on verified TLS to a bound host, and nowhere else."""

import base64
import html
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbx.credentials import index as secrets
from sbx.credentials.redaction import Redactor
from support.boxes import ask
from support.certificates import Authority
from support.origins import NAMES, HttpOrigin
from support.waiting import eventually

REAL = "real-key-4f9a1c77"


def bearer(token):
    return "-H", f"Authorization: Bearer {token}"


def sent(origin, header="Authorization"):
    return [request.headers[header] for request in origin.requests]


def test_the_origin_gets_the_secret_and_the_sandbox_only_the_placeholder(box, tls_origin):
    key = box.key_for("origin.test")
    assert box.fetch(tls_origin.url(), *bearer(key), "-H", f"X-Key: a={key};b={key}") == (200, "hello")
    assert sent(tls_origin) == [f"Bearer {REAL}"]
    assert sent(tls_origin, "X-Key") == [f"a={REAL};b={REAL}"]
    assert REAL not in str(box.env)
    box.logged("allowed", host=f"origin.test:{tls_origin.port}", proxy_type="forward")


def test_any_other_authorization_arrives_unchanged(box, tls_origin):
    box.key_for("origin.test")
    connection = box.https(tls_origin.port)
    values = ["Bearer another-token", "basic  dXNlcjpwYXNz", "Basic not base64", "Basic QQ"]
    for value in values:
        assert ask(connection, Authorization=value)[0] == 200
    ask(connection)
    assert sent(tls_origin) == [*values, None]


def test_the_placeholder_is_found_inside_basic_auth(box, tls_origin):
    key = box.key_for("origin.test")
    for login in (f"me:{key}", f"{key}:"):
        box.fetch(tls_origin.url(), "-u", login)
    assert [base64.b64decode(value.split()[1]).decode() for value in sent(tls_origin)] == [f"me:{REAL}", f"{REAL}:"]


def test_paths_queries_and_bodies_keep_the_placeholder(box, tls_origin):
    key = box.key_for("origin.test")
    box.fetch(tls_origin.url(f"/{key}?key={key}"), "-d", key)
    assert (tls_origin.requests[0].target, tls_origin.requests[0].body) == (f"/{key}?key={key}", key.encode())


def test_a_host_with_no_secret_is_not_decrypted(box, tls_origin, authority):
    key = box.key_for("origin.test")
    assert box.fetch(tls_origin.url(host="other.test"), "--cacert", authority.file, *bearer(key))[0] == 200
    assert sent(tls_origin) == [f"Bearer {key}"]
    box.logged("allowed", host=f"other.test:{tls_origin.port}", proxy_type="forward-bypass")


def test_a_redirect_to_another_decrypted_host_carries_no_secret(box, tls_origin):
    key = box.key_for("origin.test")
    box.key_for("other.test", value="second-key-88d0e1", variable="OTHER_KEY")
    tls_origin.routes["/away"] = lambda handler: handler.reply(b"", 302, Location=tls_origin.url(host="other.test"))
    assert box.fetch(tls_origin.url("/away"), "-L", "-H", f"X-Key: {key}") == (200, "hello")
    assert sent(tls_origin, "X-Key") == [REAL, key]


def test_a_secret_for_one_port_goes_to_no_other(box, tls_origin, closing, authority):
    elsewhere = closing(HttpOrigin(authority.server_context(*NAMES)))
    key = box.key_for(f"*.origin.test:{tls_origin.port}")
    box.fetch(tls_origin.url(host="api.origin.test"), *bearer(key))
    box.fetch(elsewhere.url(host="api.origin.test"), "--cacert", authority.file, *bearer(key))
    assert (sent(tls_origin), sent(elsewhere)) == ([f"Bearer {REAL}"], [f"Bearer {key}"])


@pytest.mark.parametrize("options", [(), ("--proxytunnel",)], ids=["plain", "in-a-tunnel"])
def test_nothing_is_injected_on_cleartext(box, origin, options):
    key = box.key_for("origin.test")
    assert box.fetch(origin.url(), *options, *bearer(key))[0] == 200
    assert sent(origin) == [f"Bearer {key}"]


def test_nothing_is_injected_in_a_trace_which_echoes_it(box, tls_origin):
    key = box.key_for("origin.test")
    box.fetch(tls_origin.url(), "-X", "TRACE", *bearer(key))
    assert sent(tls_origin) == [f"Bearer {key}"]


def test_an_origin_that_cannot_be_verified_gets_nothing(box, closing, tmp_path, authority):
    key = box.key_for("origin.test")
    for context in (Authority(tmp_path).server_context(*NAMES), authority.server_context("other.test")):
        impostor = closing(HttpOrigin(context))
        status, body = box.fetch(impostor.url(), *bearer(key))
        assert (status, impostor.requests) == (502, [])
        assert "certificate" in body.lower()


def test_a_secret_is_no_allow_rule(new_box, tls_origin):
    box = new_box()
    key = box.key_for("origin.test")
    assert "403" in box.curl(tls_origin.url(), *bearer(key)).stderr
    assert tls_origin.connections == 0


def test_a_sandbox_cannot_use_the_secret_of_another(box, new_box, tls_origin):
    key, other = box.key_for("origin.test"), new_box("**.test")
    assert "API_KEY" not in other.env
    other.key_for("origin.test", value="second-key-88d0e1", variable="OTHER_KEY")
    other.fetch(tls_origin.url(), *bearer(key))
    assert sent(tls_origin) == [f"Bearer {key}"]


def test_a_sandboxs_own_secret_replaces_a_global_one_under_the_same_placeholder(shared, box, tls_origin):
    shared("secret", "set-custom", "--host", "global.example.test", "--env", "SHARED", input="global-key-51aa")
    url, key = tls_origin.url(host="global.example.test"), box.env["SHARED"]
    box.fetch(url, *bearer(key))
    assert box.key_for("global.example.test", variable="SHARED") == key
    box.fetch(url, *bearer(key))
    assert sent(tls_origin) == ["Bearer global-key-51aa", f"Bearer {REAL}"]


def test_a_change_applies_to_an_open_connection(box, tls_origin):
    key, connection = box.key_for("origin.test"), box.https(tls_origin.port)
    ask(connection, X_Key=key)
    box.key_for("origin.test", value="rotated-key-0b7e")
    ask(connection, X_Key=key)
    box.secret("rm", "API_KEY")
    status, body = ask(connection, X_Key=key)
    assert (status, "was removed" in body) == (502, True)
    assert sent(tls_origin, "X-Key") == [REAL, "rotated-key-0b7e"]


def test_a_services_secret_goes_only_in_its_credential_headers(box, tls_origin):
    box.secret("set", "anthropic", "--host", "origin.test", value=REAL)
    key = box.env["ANTHROPIC_API_KEY"]
    box.fetch(tls_origin.url(), "-H", f"x-api-key: {key}", "-H", f"anthropic-version: {key}")
    assert (sent(tls_origin, "x-api-key"), sent(tls_origin, "anthropic-version")) == ([REAL], [key])


def test_a_service_needs_no_host_to_be_named(new_box, closing, authority):
    box, origin = new_box("api.openai.com"), closing(HttpOrigin(authority.server_context("api.openai.com")))
    box.sbx.resolver.records["api.openai.com"] = ["127.0.0.1"]
    box.secret("set", "openai", value=REAL)
    box.fetch(origin.url(host="api.openai.com"), *bearer(box.env["OPENAI_API_KEY"]))
    assert sent(origin) == [f"Bearer {REAL}"]


def test_a_binding_opens_further_hosts_to_one_sandbox(shared, box, new_box, tls_origin, authority, monkeypatch):
    shared("secret", "set", "groq", input="groq-key-7c41d2")
    monkeypatch.setenv("SBX_HOME", str(shared.home))
    secrets.bind(box.name, "groq", ["origin.test"], "KIT_KEY", ["X-Kit"])
    key, other = box.env["KIT_KEY"], new_box("**.test")
    box.fetch(tls_origin.url(), "-H", f"X-Kit: {key}")
    other.fetch(tls_origin.url(), "--cacert", authority.file, "-H", f"X-Kit: {key}")
    assert sent(tls_origin, "X-Kit") == ["groq-key-7c41d2", key]


def test_a_secret_that_an_origin_repeats_in_a_header_is_masked(box, tls_origin):
    key = box.key_for("origin.test")
    tls_origin.routes["/"] = lambda handler: handler.reply(b"", 302, Location=f"/?k={handler.headers['X-Key']}")
    assert f"/?k={key}\n" in box.curl("-i", tls_origin.url(), "-H", f"X-Key: {key}").stdout


def test_a_secret_is_masked_however_a_redirect_escapes_it(box, tls_origin):
    def redirect(handler):
        value = handler.headers["X-Key"]
        forms = (quote(value), quote(value, "").lower(), json.dumps(value).replace("/", r"\/"), html.escape(value))
        handler.reply(" ".join(forms).encode(), 302, Location=f"/?k={quote(value, '')}")

    key, tls_origin.routes["/"] = box.key_for("origin.test", value="real/key+4f9a&1c77="), redirect
    shown = box.curl("-i", tls_origin.url(), "-H", f"X-Key: {key}").stdout
    assert (f"/?k={key}\n" in shown, "4f9a" in shown.replace(key, ""), "***" in shown) == (True, False, True)


@pytest.mark.parametrize("login", [False, True], ids=["bearer", "basic"])
def test_a_secret_that_an_error_quotes_is_blanked_out(box, tls_origin, login):
    def complain(handler):
        handler.wfile.write(b"HTTP/1.1 401 No\r\nTransfer-Encoding: chunked\r\n\r\n")
        for byte in f"{handler.headers['Authorization']} is wrong".encode():
            handler.wfile.write(b"1\r\n%c\r\n" % byte)
        handler.wfile.write(b"0\r\n\r\n")

    key = box.key_for("origin.test")
    tls_origin.routes["/"] = complain
    answer = box.fetch(tls_origin.url(), *(("-u", f"me:{key}") if login else bearer(key)))
    scheme, credential = sent(tls_origin)[0].split()
    assert answer == (401, f"{scheme} {'*' * len(credential)} is wrong")


@given(st.integers(1, 200), st.sampled_from([b"to/k+en=", b"to%2Fk%2Ben%3D", b"74 6f 2f 6b 2b 65 6e 3d"]))
def test_a_secret_is_blanked_out_in_each_form_however_the_body_is_cut(size, form):
    body, redact = b"<%s>to/k" % form * 3, Redactor([b"to/k+en="])
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    assert b"".join(part for chunk in (*chunks, b"") for part in redact(chunk)) == body.replace(form, b"*" * len(form))


def test_a_secret_that_cannot_be_read_is_an_error_and_nothing_goes_upstream(box, tls_origin, tmp_path):
    (tmp_path / "fails").write_text("echo leaked-on-stdout; echo leaked-on-stderr >&2; exit 3")
    box.values += ["leaked-on-stdout", "leaked-on-stderr"]
    key = box.key_for("origin.test", "--command", f"sh {tmp_path}/fails", "--no-verify", value=None)
    status, body = box.fetch(tls_origin.url(), *bearer(key), "-d", "payload")
    assert (status, tls_origin.requests) == (502, [])
    assert "exited with status 3" in body
    assert "leaked" not in body
    box.logged("blocked", rule="secret-unavailable", proxy_type="forward")
    assert box.fetch(tls_origin.url()) == (200, "hello")


def test_a_value_whose_file_is_gone_is_an_error(box, tls_origin):
    values = box.sbx.home / "secrets" / "values"
    before = set(values.glob("*"))
    key = box.key_for("origin.test")
    (set(values.glob("*")) - before).pop().unlink()
    assert (box.fetch(tls_origin.url(), *bearer(key))[0], tls_origin.requests) == (502, [])


def test_a_commands_output_cannot_add_a_header(box, tls_origin):
    key = box.key_for("origin.test", "--command", r"printf 'a\r\nX-Added: 1'", "--no-verify", value=None)
    assert (box.fetch(tls_origin.url(), *bearer(key))[0], tls_origin.requests) == (502, [])


def test_a_command_that_prints_the_placeholder_is_an_error(box, tls_origin):
    """As `gh auth token` does, if the daemon was started from a shell that had run `sbx env`."""
    key = box.key_for("origin.test")
    box.key_for("origin.test", "--command", f"echo {key}", "--no-verify", value=None)
    status, body = box.fetch(tls_origin.url(), *bearer(key))
    assert (status, "is the placeholder" in body, tls_origin.requests) == (502, True, [])


def counting(tmp_path):
    return f"echo >> {tmp_path}/runs; echo token-$(wc -l < {tmp_path}/runs | tr -d ' ')"


@pytest.mark.parametrize(("refresh", "expected"), [("1h", ["token-1"] * 2), ("on-demand", ["token-1", "token-2"])])
def test_a_command_runs_as_often_as_its_refresh_time_says(box, tls_origin, tmp_path, refresh, expected):
    key = box.key_for("origin.test", "--command", counting(tmp_path), "--refresh", refresh, "--no-verify", value=None)
    for _ in expected:
        box.fetch(tls_origin.url(), "-H", f"X-Key: {key}")
    assert sent(tls_origin, "X-Key") == expected


def test_a_command_runs_again_once_its_time_is_up(box, tls_origin, tmp_path):
    key = box.key_for("origin.test", "--command", counting(tmp_path), "--refresh", "0.3s", "--no-verify", value=None)
    connection = box.https(tls_origin.port)
    eventually(lambda: ask(connection, X_Key=key) and sent(tls_origin, "X-Key")[-1] == "token-2")


def test_a_slow_command_runs_once_and_holds_up_no_other_request(box, tls_origin, tmp_path):
    command = f"{counting(tmp_path)}; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    key = box.key_for("origin.test", "--command", command, "--no-verify", value=None)
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(ask, box.https(tls_origin.port), X_Key=key) for _ in range(3)]
        eventually((tmp_path / "runs").exists)
        assert box.fetch(tls_origin.url()) == (200, "hello")
        (tmp_path / "go").touch()
        assert [one.result() for one in waiting] == [(200, "hello")] * 3
    assert sent(tls_origin, "X-Key") == [None, "token-1", "token-1", "token-1"]


def test_a_client_that_distrusts_the_ca_gets_a_row_that_says_so(box, tls_origin, authority):
    box.key_for("origin.test")
    assert box.curl("--cacert", authority.file, tls_origin.url()).returncode == 60
    assert "does not trust" in box.logged("blocked", rule="ca-not-trusted")["reason"]
    assert tls_origin.requests == []


def test_with_no_ca_the_client_gets_an_error_and_the_origin_nothing(sbx, tls_origin, authority):
    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx("secret", "set-custom", "--host", "origin.test", "--env", "API_KEY", input=REAL)
    key = sbx.start("--upstream-ca", authority.file).json("env")["API_KEY"]
    (sbx.home / "ca" / "ca-key.pem").write_text("damaged")
    assert sbx.curl("--insecure", tls_origin.url(), *bearer(key)).returncode != 0
    assert tls_origin.requests == []
    assert "CA cannot be read" in sbx.logged("blocked")["reason"]


def test_with_a_damaged_list_of_secrets_nothing_is_tunnelled_blind(sbx, tls_origin):
    sbx.write_policy(allow=["origin.test", "localhost"])
    sbx("secret", "set-custom", "--host", "origin.test", "--env", "API_KEY", input=REAL)
    (sbx.home / "secrets" / "index.json").write_text("{")
    assert "403" in sbx.start().curl("--insecure", tls_origin.url()).stderr
    assert tls_origin.requests == []
    assert "not a valid list of secrets" in sbx.logged("blocked")["reason"]
